//! Arrow's string arrays, from each form in which strings reach the host.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, GenericBinaryArray, GenericBinaryBuilder, GenericStringArray,
    OffsetSizeTrait, UInt16Array,
};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

use super::views::Views;
use crate::column::args::Text;

type Result<T> = std::result::Result<T, ArrowError>;

/// A dictionary is converted whole for a batch, which may keep it alive, if it has at most this
/// much for each of the rows.
const DICTIONARY_BYTES_PER_ROW: usize = 32;

/// Some rows of a column.
pub enum Strings<'a> {
    /// They lie anywhere in a heap, which had this address on the device.
    InHeap {
        texts: &'a [Text],
        heap: &'a Buffer,
        address: u64,
        may_share: bool,
    },
    /// They lie end to end, and there is one more offset than rows. The offsets ascend.
    Packed {
        offsets: &'a [i32],
        bytes: &'a [u8],
    },
    Coded {
        codes: &'a [u16],
        entries: &'a BinaryArray,
    },
}

impl Strings<'_> {
    /// At most what an array of them would copy. Views copy nothing that rows share.
    pub fn copied_bytes(&self, data_type: &DataType) -> usize {
        match *self {
            Self::InHeap { may_share: true, .. } | Self::Coded { .. } if has_views(data_type) => 0,
            Self::InHeap { texts, .. } => texts.iter().map(|text| text.length as usize).sum(),
            Self::Packed { offsets, .. } => (offsets[offsets.len() - 1] - offsets[0]) as usize,
            Self::Coded { codes, entries } => {
                codes.iter().map(|&code| entries.value_length(code.into()) as usize).sum()
            }
        }
    }

    /// Views point into a heap or a dictionary only if that saves memory, because operators count
    /// all that an array keeps alive.
    pub fn to_array(&self, nulls: Option<NullBuffer>, data_type: &DataType) -> Result<ArrayRef> {
        match *self {
            Self::InHeap { texts, heap, address, may_share } => {
                let strings = texts.iter().map(|text| match text.length as usize {
                    0 => &[],
                    length => &heap[text.bytes.wrapping_sub(address) as usize..][..length],
                });
                gather(strings, |_| may_share.then_some(heap), nulls, data_type)
            }
            Self::Packed { offsets, bytes } => {
                let (start, end) = (offsets[0], offsets[offsets.len() - 1]);
                let offsets = OffsetBuffer::new(offsets.iter().map(|at| at - start).collect());
                let bytes = Buffer::from(&bytes[start as usize..end as usize]);
                convert(BinaryArray::try_new(offsets, bytes, nulls)?, data_type)
            }
            Self::Coded { codes, entries } => {
                let (rows, bytes) = (codes.len(), entries.values());
                if entries.len() <= rows && bytes.capacity() <= rows * DICTIONARY_BYTES_PER_ROW {
                    let codes = UInt16Array::new(codes.to_vec().into(), nulls);
                    return take(&convert(entries.clone(), data_type)?, &codes, None);
                }
                let strings = codes.iter().map(|&code| entries.value(code.into()));
                gather(strings, |total| (total > bytes.len()).then_some(bytes), nulls, data_type)
            }
        }
    }
}

fn has_views(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8View | DataType::BinaryView)
}

/// Shares the bytes.
fn convert(array: BinaryArray, data_type: &DataType) -> Result<ArrayRef> {
    match data_type {
        DataType::BinaryView => Ok(Views::of_packed(&array).into_binary(array.nulls().cloned())),
        DataType::Utf8View => {
            Views::of_packed_strings(&array)?.into_strings(array.nulls().cloned())
        }
        DataType::LargeBinary | DataType::LargeUtf8 => {
            let (offsets, bytes, nulls) = array.into_parts();
            let offsets = OffsetBuffer::new(offsets.iter().map(|&at| i64::from(at)).collect());
            with_offsets(GenericBinaryArray::try_new(offsets, bytes, nulls)?, data_type)
        }
        _ => with_offsets(array, data_type),
    }
}

/// `shared` is told the strings' total length, and gives their buffer if views are to point into it.
fn gather<'a>(
    strings: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
    shared: impl FnOnce(usize) -> Option<&'a Buffer>,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    let strings = strings.enumerate().map(|(row, string)| is_valid(row).then_some(string));
    let total: usize = strings.clone().flatten().map(<[u8]>::len).sum();
    match data_type {
        DataType::BinaryView | DataType::Utf8View => {
            let strings = strings.map(Option::unwrap_or_default);
            let views = match shared(total) {
                Some(buffer) => Views::within(buffer, strings),
                // A spilled string may have been of any type.
                None if total > u32::MAX as usize => {
                    return Err(ArrowError::OffsetOverflowError(total));
                }
                None => Views::of_copies(strings),
            };
            if data_type.is_string() {
                views.into_strings(nulls)
            } else {
                Ok(views.into_binary(nulls))
            }
        }
        DataType::LargeBinary | DataType::LargeUtf8 => {
            with_offsets(copy::<i64>(strings, total), data_type)
        }
        _ if total > i32::MAX as usize => Err(ArrowError::OffsetOverflowError(total)),
        _ => with_offsets(copy::<i32>(strings, total), data_type),
    }
}

fn copy<'a, O: OffsetSizeTrait>(
    strings: impl ExactSizeIterator<Item = Option<&'a [u8]>>,
    total: usize,
) -> GenericBinaryArray<O> {
    let mut builder = GenericBinaryBuilder::with_capacity(strings.len(), total);
    builder.extend(strings);
    builder.finish()
}

fn with_offsets<O: OffsetSizeTrait>(
    array: GenericBinaryArray<O>,
    data_type: &DataType,
) -> Result<ArrayRef> {
    Ok(match data_type.is_string() {
        true => Arc::new(GenericStringArray::try_from_binary(array)?),
        false => Arc::new(array),
    })
}
