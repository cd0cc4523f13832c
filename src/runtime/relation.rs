//! What a finished stage leaves on the device.

use datafusion::error::Result;

use crate::codegen::args::JoinArgs;
use crate::column::RowStore;
use crate::column::args::Stored;
use crate::device::Buffer;
use crate::table::RawMultimap;

#[derive(Default)]
pub struct Relation {
    pub len: usize,
    pub columns: Vec<Stored>,
    /// The memory of its first columns.
    pub rows: Option<RowStore>,
    /// What its strings point into.
    pub heaps: Vec<Buffer>,
    /// Any other memory that `columns` or `join` point into.
    pub buffers: Vec<Buffer>,
    /// The fields from here on are set for a join's build side.
    pub join: JoinArgs,
    /// A bit for each row, set once it has matched.
    pub matched: Option<Buffer>,
    pub index: Option<RawMultimap>,
}

impl Relation {
    pub fn of_rows(rows: RowStore, heaps: Vec<Buffer>) -> Result<Self> {
        let (len, columns) = (rows.len(), rows.stored()?);
        Ok(Self { len, columns, rows: Some(rows), heaps, ..Self::default() })
    }

    /// Whether it is a build side that no key can match.
    pub fn matches_nothing(&self) -> bool {
        self.index.as_ref().is_some_and(RawMultimap::is_empty)
    }
}
