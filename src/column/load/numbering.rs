//! Numbers the distinct strings of a whole column, for as long as they are few.

use arrow::array::{Array, ArrayRef, AsArray, NullBufferBuilder, UInt32Array};
use arrow::datatypes::DataType;
use datafusion::common::HashMap;
use parking_lot::Mutex;

/// A code then takes at most two bytes.
pub const MOST_ENTRIES: usize = 1 << 16;
/// Bounds the host memory that loading a column needs.
pub const MOST_BYTES: usize = 16 << 20;

pub struct Numbering(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    numbers: HashMap<Box<[u8]>, u32>,
    bytes: usize,
    has_overflowed: bool,
}

impl Numbering {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// The number of each row's string, or `None` once the column has too many.
    pub fn number(&self, arrays: &[ArrayRef]) -> Option<UInt32Array> {
        if self.0.lock().has_overflowed {
            return None;
        }
        // The piece is numbered by itself first, so that the lock is held only for its entries.
        let mut piece = PieceNumbering::new(arrays.iter().map(|array| array.len()).sum());
        let fits = arrays.iter().try_for_each(|array| piece.add_array(array));

        let mut entries = self.0.lock();
        let shared: Option<Vec<u32>> =
            fits.and_then(|()| piece.strings.iter().map(|string| entries.number(string)).collect());
        entries.has_overflowed |= shared.is_none();
        drop(entries);

        let shared = shared?;
        for number in &mut piece.rows {
            // If all rows are NULL, there is no entry 0.
            *number = shared.get(*number as usize).copied().unwrap_or(0);
        }
        Some(UInt32Array::new(piece.rows.into(), piece.nulls.finish()))
    }

    /// The strings in the order of their numbers, and whether every piece was numbered.
    pub fn into_entries(self) -> (Vec<Box<[u8]>>, bool) {
        let Entries { numbers, has_overflowed, .. } = self.0.into_inner();
        let mut strings = vec![Box::default(); numbers.len()];
        for (string, number) in numbers {
            strings[number as usize] = string;
        }
        (strings, !has_overflowed)
    }
}

impl Entries {
    fn number(&mut self, string: &[u8]) -> Option<u32> {
        if let Some(&number) = self.numbers.get(string) {
            return Some(number);
        }
        let number = self.numbers.len();
        if number == MOST_ENTRIES || self.bytes + string.len() > MOST_BYTES {
            return None;
        }
        self.bytes += string.len();
        self.numbers.insert(string.into(), number as u32);
        Some(number as u32)
    }
}

struct PieceNumbering<'a> {
    numbers: HashMap<&'a [u8], u32>,
    strings: Vec<&'a [u8]>,
    rows: Vec<u32>,
    nulls: NullBufferBuilder,
}

impl<'a> PieceNumbering<'a> {
    fn new(rows: usize) -> Self {
        Self {
            numbers: HashMap::default(),
            strings: Vec::new(),
            rows: Vec::with_capacity(rows),
            nulls: NullBufferBuilder::new(rows),
        }
    }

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
            let number = string.map_or(0, |string| {
                *self.numbers.entry(string.as_ref()).or_insert_with(|| {
                    self.strings.push(string.as_ref());
                    self.strings.len() as u32 - 1
                })
            });
            if self.strings.len() > MOST_ENTRIES {
                return None;
            }
            self.rows.push(number);
        }
        Some(())
    }
}
