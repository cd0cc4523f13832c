//! From a 32-bit key to all the rows that have it. The layout is in `table/multimap.cuh`.

use super::args::{self, MultimapArgs, Pairs};
use super::raw::{Layout, RawTable};
use super::{Min, RobinHood};
use crate::Result;
use crate::device::{Buffer, Stream};

const BUILD_SOURCE: &str = "#include \"dfcuda/table/multimap_build.cuh\"\n";

pub struct Multimap {
    first_rows: RawTable,
    other_count: Buffer,
    others_end: Buffer,
    others: Buffer,
}

fn first_rows_layout() -> Layout {
    Layout::of::<u32, u32, Min, RobinHood>()
}

impl Multimap {
    /// What [`Self::build`] compiles.
    pub fn sources() -> [String; 2] {
        [first_rows_layout().source, BUILD_SOURCE.into()]
    }

    /// Indexes the rows whose validity byte is not 0; all of them if `validity` is null.
    ///
    /// # Safety
    /// `keys` and `validity` point to `rows` items on `stream`, and `rows` is below 2^32.
    pub unsafe fn build(stream: &Stream, keys: u64, validity: u64, rows: usize) -> Result<Self> {
        let pairs = Pairs { keys, values: 0, validity, first: 0, count: rows as u64 };
        let mut first_rows = RawTable::new(stream, first_rows_layout(), rows)?;
        // SAFETY: the caller's promise.
        unsafe { first_rows.insert(pairs) }?;

        let word = size_of::<u32>();
        let repeats = rows - first_rows.len();
        let map = Self {
            first_rows,
            other_count: Buffer::filled(stream, rows * word, 0)?,
            others_end: Buffer::new(stream, rows * word)?,
            others: Buffer::new(stream, repeats * word)?,
        };
        if repeats > 0 {
            let first_row = Buffer::new(stream, rows * word)?;
            let placed = Buffer::filled(stream, word, 0)?;
            let args = MultimapArgs {
                map: map.view(),
                pairs,
                first_row: first_row.address(),
                placed: placed.address(),
            };
            let kernels = stream.gpu().module(BUILD_SOURCE)?;
            for kernel in ["count_others", "place_lists", "fill_lists"] {
                // SAFETY: every key is in the table, and at most `repeats` rows are not first.
                unsafe { kernels.launch(stream, kernel, rows, &args) }?;
            }
        }
        Ok(map)
    }

    pub fn is_empty(&self) -> bool {
        self.first_rows.len() == 0
    }

    pub fn view(&self) -> args::Multimap {
        args::Multimap {
            table: self.first_rows.view(),
            other_count: self.other_count.address(),
            others_end: self.others_end.address(),
            others: self.others.address(),
        }
    }
}
