//! Dictionary-encodes the strings of a whole column, for as long as few are distinct.

use arrow::array::{Array, ArrayRef, AsArray, NullBufferBuilder, UInt32Array};
use arrow::datatypes::DataType;
use datafusion::common::HashMap;
use parking_lot::Mutex;

/// A code then takes at most two bytes.
pub const MAX_ENTRIES: usize = 1 << 16;
/// Bounds the host memory that loading a column needs.
pub const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct DictionaryBuilder(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    codes: HashMap<Box<[u8]>, u32>,
    bytes: usize,
    has_overflowed: bool,
}

impl DictionaryBuilder {
    /// The code of each row's string, or `None` once the column has too many.
    pub fn encode(&self, arrays: &[ArrayRef]) -> Option<UInt32Array> {
        if self.has_overflowed() {
            return None;
        }
        // The chunk is encoded by itself first, so that the lock is held only for its entries.
        let count = arrays.iter().map(|array| array.len()).sum();
        let (rows, nulls) = (Vec::with_capacity(count), NullBufferBuilder::new(count));
        let mut chunk =
            LocalDictionary { codes: HashMap::default(), strings: Vec::new(), rows, nulls };
        let fits = arrays.iter().try_for_each(|array| chunk.add_array(array));

        let mut entries = self.0.lock();
        let shared: Option<Vec<u32>> = fits
            .and_then(|()| chunk.strings.iter().map(|string| entries.code_of(string)).collect());
        entries.has_overflowed |= shared.is_none();
        drop(entries);

        let shared = shared?;
        for code in &mut chunk.rows {
            // If all rows are NULL, there is no entry 0.
            *code = shared.get(*code as usize).copied().unwrap_or(0);
        }
        Some(UInt32Array::new(chunk.rows.into(), chunk.nulls.finish()))
    }

    pub fn has_overflowed(&self) -> bool {
        self.0.lock().has_overflowed
    }

    /// For a chunk that is known to have too many strings.
    pub fn overflow(&self) {
        self.0.lock().has_overflowed = true;
    }

    /// The strings in the order of their codes, and whether every chunk was encoded.
    pub fn into_entries(self) -> (Vec<Box<[u8]>>, bool) {
        let Entries { codes, has_overflowed, .. } = self.0.into_inner();
        let mut strings = vec![Box::default(); codes.len()];
        for (string, code) in codes {
            strings[code as usize] = string;
        }
        (strings, !has_overflowed)
    }
}

impl Entries {
    fn code_of(&mut self, string: &[u8]) -> Option<u32> {
        if let Some(&code) = self.codes.get(string) {
            return Some(code);
        }
        let code = self.codes.len();
        if code == MAX_ENTRIES || self.bytes + string.len() > MAX_BYTES {
            return None;
        }
        self.bytes += string.len();
        self.codes.insert(string.into(), code as u32);
        Some(code as u32)
    }
}

struct LocalDictionary<'a> {
    codes: HashMap<&'a [u8], u32>,
    strings: Vec<&'a [u8]>,
    rows: Vec<u32>,
    nulls: NullBufferBuilder,
}

impl<'a> LocalDictionary<'a> {
    fn add_array(&mut self, array: &'a ArrayRef) -> Option<()> {
        match array.nulls() {
            Some(nulls) => self.nulls.append_buffer(nulls),
            None => self.nulls.append_n_non_nulls(array.len()),
        }
        match array.data_type() {
            DataType::Utf8 => self.add(array.as_string::<i32>()),
            DataType::LargeUtf8 => self.add(array.as_string::<i64>()),
            DataType::Utf8View => self.add(array.as_string_view()),
            DataType::Binary => self.add(array.as_binary::<i32>()),
            DataType::LargeBinary => self.add(array.as_binary::<i64>()),
            _ => self.add(array.as_binary_view()),
        }
    }

    fn add<S: AsRef<[u8]> + ?Sized + 'a>(
        &mut self,
        strings: impl IntoIterator<Item = Option<&'a S>>,
    ) -> Option<()> {
        for string in strings {
            let code = string.map_or(0, |string| {
                *self.codes.entry(string.as_ref()).or_insert_with(|| {
                    self.strings.push(string.as_ref());
                    self.strings.len() as u32 - 1
                })
            });
            if self.strings.len() > MAX_ENTRIES {
                return None;
            }
            self.rows.push(code);
        }
        Some(())
    }
}
