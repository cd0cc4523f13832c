//! From a key to all the rows that have it. The layout is in `table/multimap.cuh`.

use super::insert::insert;
use super::layout::Layout;
use super::table::RawTable;
use crate::device::{Buffer, Module, Stream};
use crate::error::{Error, Result};
use crate::table::args::{self, MultimapArgs, Pairs};
use crate::table::parameters::{Key, Min, RobinHood};

pub struct RawMultimap {
    pub first_rows: RawTable,
    /// These three are empty if no key repeats.
    other_count: Buffer,
    others_end: Buffer,
    others: Buffer,
}

/// Probes outnumber build rows, and at this load nearly all end in the first bucket.
const LOAD: f64 = 0.5;

fn layout<K: Key>() -> Layout {
    let mut layout = Layout::of::<K, u32, Min, RobinHood>();
    layout.load = LOAD;
    layout
}

fn source(layout: &Layout) -> String {
    layout.source(&["multimap"])
}

impl RawMultimap {
    /// What [`Self::build`] may compile.
    pub fn sources<K: Key>() -> [String; 4] {
        let layout = layout::<K>();
        [
            layout.combine_source(),
            layout.partition_source(),
            layout.segments_source(),
            source(&layout),
        ]
    }

    /// Indexes the rows whose validity byte is not 0; all of them if `validity` is null.
    ///
    /// # Safety
    /// `keys` and `validity` point to `rows` items on `stream`, and `rows` is below 2^32.
    pub unsafe fn build<K: Key>(
        stream: &Stream,
        keys: u64,
        validity: u64,
        rows: usize,
    ) -> Result<Self> {
        let pairs = Pairs { validity, ..Pairs::of_ones(keys, rows) }.numbered_from(0);
        // SAFETY: the caller's promise.
        unsafe { Self::build_from::<K>(stream, rows, rows, |consume| consume(pairs)) }
    }

    /// The same, starting from a capacity of `keys` keys. `scan` is called up to twice.
    ///
    /// # Safety
    /// `scan` gives all `rows` rows on `stream`, in batches, with their numbers as values.
    pub unsafe fn build_from<K: Key>(
        stream: &Stream,
        rows: usize,
        keys: usize,
        scan: impl Fn(&mut dyn FnMut(Pairs) -> Result<()>) -> Result<()>,
    ) -> Result<Self> {
        let mut first_rows = RawTable::new(stream, layout::<K>(), keys)?;
        // SAFETY: the caller's promise.
        scan(&mut |pairs| unsafe { insert(&mut first_rows, pairs) })
            .map_err(Error::without_progress)?;

        let repeats = rows - first_rows.len();
        let listed = if repeats > 0 { rows } else { 0 };
        let map = Self {
            first_rows,
            other_count: Buffer::filled(stream, listed * size_of::<u32>(), 0)?,
            others_end: Buffer::of::<u32>(stream, listed)?,
            others: Buffer::of::<u32>(stream, repeats)?,
        };
        if repeats > 0 {
            let (first_row, placed) =
                (Buffer::of::<u32>(stream, rows)?, Buffer::zeroed::<u32>(stream)?);
            let (first_row, placed) = (first_row.address(), placed.address());
            let run = |kernel, pairs: Pairs| {
                let args = MultimapArgs { map: map.view(), pairs, first_row, placed };
                // SAFETY: every key is in the table, and at most `repeats` rows are not first.
                unsafe { map.kernels()?.launch(stream, kernel, pairs.len(), &args) }
            };
            scan(&mut |pairs| run("count_others", pairs))?;
            // These read no key.
            run("place_lists", Pairs::of_ones(0, rows))?;
            run("fill_lists", Pairs::of_ones(0, rows))?;
        }
        Ok(map)
    }

    pub fn kernels(&self) -> Result<Module> {
        Module::load(self.first_rows.stream().gpu(), &source(self.first_rows.layout()))
    }

    pub fn is_empty(&self) -> bool {
        self.first_rows.len() == 0
    }

    pub fn view(&self) -> args::Multimap {
        args::Multimap {
            table: self.first_rows.uncapped(),
            other_count: self.other_count.address(),
            others_end: self.others_end.address(),
            others: self.others.address(),
        }
    }
}
