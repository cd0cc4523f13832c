//! Writes strings: as one-byte codes into a dictionary when they repeat enough, else in full.

use arrow::array::{Array, ArrayRef, AsArray, GenericByteArray, GenericByteViewArray};
use arrow::datatypes::{ArrowNativeType, ByteArrayType, ByteViewType, DataType};

use super::dictionary::Dictionary;
use super::read_ahead::{read_ahead, span_len};
use crate::column::args::Encoded;
use crate::device::Staging;
use crate::error::Result;

trait Strings: Array {
    fn lengths(&self) -> impl Iterator<Item = usize>;
    fn copy_to(&self, bytes: &mut [u8]);
    fn write_codes<'a>(&'a self, dictionary: &mut Dictionary<'a>, codes: &mut [u8]) -> Option<()>;
}

impl<T: ByteArrayType> Strings for GenericByteArray<T> {
    fn lengths(&self) -> impl Iterator<Item = usize> {
        self.offsets().lengths()
    }

    fn copy_to(&self, bytes: &mut [u8]) {
        let start = self.offsets()[0].as_usize();
        bytes.copy_from_slice(&self.value_data()[start..start + bytes.len()]);
    }

    fn write_codes<'a>(&'a self, dictionary: &mut Dictionary<'a>, codes: &mut [u8]) -> Option<()> {
        for (row, code) in codes.iter_mut().enumerate() {
            *code = dictionary.code_of_bytes(self.value(row).as_ref())?;
        }
        Some(())
    }
}

impl<T: ByteViewType> Strings for GenericByteViewArray<T> {
    fn lengths(&self) -> impl Iterator<Item = usize> {
        self.views().iter().map(|&view| view as u32 as usize)
    }

    fn copy_to(&self, bytes: &mut [u8]) {
        copy_end_to_end(self.bytes_iter(), bytes);
    }

    fn write_codes<'a>(&'a self, dictionary: &mut Dictionary<'a>, codes: &mut [u8]) -> Option<()> {
        let mut row = 0;
        for (views, codes) in read_ahead(self.views()).zip(codes.chunks_mut(span_len::<u128>())) {
            for (&view, code) in views.iter().zip(codes) {
                *code = dictionary.code_of_view(view, || self.value(row).as_ref())?;
                row += 1;
            }
        }
        Some(())
    }
}

/// `arrays` all have one string type.
pub fn encode(arrays: &[ArrayRef], staging: &mut Staging) -> Result<Encoded> {
    match arrays.first().map(|array| array.data_type()) {
        Some(DataType::Utf8) => encode_as(arrays, |array| array.as_string::<i32>(), staging),
        Some(DataType::LargeUtf8) => encode_as(arrays, |array| array.as_string::<i64>(), staging),
        Some(DataType::Utf8View) => encode_as(arrays, |array| array.as_string_view(), staging),
        Some(DataType::Binary) => encode_as(arrays, |array| array.as_binary::<i32>(), staging),
        Some(DataType::LargeBinary) => encode_as(arrays, |array| array.as_binary::<i64>(), staging),
        _ => encode_as(arrays, |array| array.as_binary_view(), staging),
    }
}

fn encode_as<S: Strings>(
    arrays: &[ArrayRef],
    downcast: fn(&ArrayRef) -> &S,
    staging: &mut Staging,
) -> Result<Encoded> {
    let arrays: Vec<&S> = arrays.iter().map(downcast).collect();
    let rows = arrays.iter().map(|array| array.len()).sum();
    let codes = staging.reserve::<u8>(rows)?;
    if let Some(entries) = write_codes(&arrays, staging.slice(codes, rows)) {
        let mut writer = EntryWriter::new(staging, entries.len())?;
        let lengths = entries.iter().map(|entry| entry.len());
        copy_end_to_end(entries.iter().copied(), writer.add(entries.len(), lengths)?);
        let (values, bounds) = (codes as u64, writer.bounds());
        return Ok(Encoded { values, width: 1, bounds, ..Encoded::default() });
    }
    staging.truncate(codes);
    let mut writer = EntryWriter::new(staging, rows)?;
    for array in arrays {
        array.copy_to(writer.add(array.len(), array.lengths())?);
    }
    Ok(Encoded { bounds: writer.bounds(), ..Encoded::default() })
}

fn write_codes<'a>(arrays: &[&'a impl Strings], mut codes: &mut [u8]) -> Option<Vec<&'a [u8]>> {
    let mut dictionary = Dictionary::new();
    for array in arrays {
        array.write_codes(&mut dictionary, codes.split_off_mut(..array.len())?)?;
    }
    Some(dictionary.entries)
}

fn copy_end_to_end<'a>(strings: impl Iterator<Item = &'a [u8]>, bytes: &mut [u8]) {
    let mut at = 0;
    for string in strings {
        bytes[at..at + string.len()].copy_from_slice(string);
        at += string.len();
    }
}

/// Lays out the bounds of a column's entries, and after them their bytes.
struct EntryWriter<'a> {
    staging: &'a mut Staging,
    bounds: usize,
    added: usize,
}

impl<'a> EntryWriter<'a> {
    fn new(staging: &'a mut Staging, entries: usize) -> Result<Self> {
        let bounds = staging.reserve::<u64>(entries + 1)?;
        staging.slice::<u64>(bounds, 1)[0] = staging.len() as u64;
        Ok(Self { staging, bounds, added: 0 })
    }

    fn bounds(&self) -> u64 {
        self.bounds as u64
    }

    /// Adds `count` entries, and returns the slice to write their bytes to.
    fn add(&mut self, count: usize, lengths: impl Iterator<Item = usize>) -> Result<&mut [u8]> {
        let start = self.staging.len();
        let mut end = start;
        let bounds = self.staging.slice::<u64>(self.bounds, self.added + count + 1);
        for (bound, length) in bounds[self.added + 1..].iter_mut().zip(lengths) {
            end += length;
            *bound = end as u64;
        }
        self.added += count;
        self.staging.extend(end - start)
    }
}
