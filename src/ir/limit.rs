//! Which of a relation's ordered rows to keep.

use std::ops::Range;

/// As `OFFSET skip LIMIT fetch`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limit {
    pub skip: usize,
    pub fetch: Option<usize>,
}

impl Limit {
    /// How many first rows it needs.
    pub fn end(self) -> usize {
        self.fetch.map_or(usize::MAX, |fetch| fetch.saturating_add(self.skip))
    }

    /// The positions that it keeps of so many rows.
    pub fn positions(self, rows: usize) -> Range<usize> {
        self.skip.min(rows)..self.end().min(rows)
    }
}
