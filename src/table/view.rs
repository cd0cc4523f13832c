//! Lends a table to a user's kernel, and takes in what the kernel did. See `table/borrowed.cuh`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};

use super::args::{BorrowedArgs, Changes};
use super::parameters::{Key, Value};
use super::raw::{PairList, RawTable, insert};
use crate::device::Buffer;
use crate::error::{Error, Result};

/// A table as an argument of a [`Kernel`](super::Kernel). It comes from
/// [`HashTable::view`](super::HashTable::view).
#[derive(derive_more::Debug)]
#[must_use]
#[debug("TableView {{ inserts: {inserts}, .. }}")]
pub struct TableView<'a> {
    pub(super) table: &'a mut RawTable,
    inserts: usize,
    download: fn(&PairList, usize) -> Result<[ArrayRef; 2]>,
}

impl<'a> TableView<'a> {
    /// `K` and `V` are the table's types.
    pub(super) fn new<K: Key, V: Value>(table: &'a mut RawTable, inserts: usize) -> Self {
        let download = |list: &PairList, count| -> Result<[ArrayRef; 2]> {
            let keys = K::array(list.keys.read(count)?, None);
            Ok([Arc::new(keys), Arc::new(V::array(list.values.read(count)?, None))])
        };
        Self { table, inserts, download }
    }

    /// Returns the kernel's argument, and a call that holds its memory and takes in what the kernel
    /// did. By then the table's stream must be ordered after the kernel. `argument` is for the error.
    pub(super) fn lend(
        self,
        argument: usize,
    ) -> Result<(BorrowedArgs, impl FnOnce() -> Result<()> + 'a)> {
        let changes = Buffer::zeroed::<Changes>(self.table.stream())?;
        let overflow = PairList::new(self.table.stream(), self.table.layout(), self.inserts)?;
        let args = BorrowedArgs {
            table: self.table.capped(),
            overflow: overflow.overflow(&changes),
            changes: changes.address(),
            free_slots: self.table.remaining_capacity() as u64,
        };
        Ok((args, move || self.absorb(&changes, &overflow, argument)))
    }

    fn absorb(self, changes: &Buffer, overflow: &PairList, argument: usize) -> Result<()> {
        let Self { table, inserts, download } = self;
        let changes: Changes = changes.read_one()?;
        table.record(changes);
        let kept = inserts.min(changes.overflowed as usize);
        let dropped = changes.overflowed as usize - kept;
        // SAFETY: the kernel wrote that many pairs of the table's types.
        let (inserted, cause) = match unsafe { insert(table, overflow.first(kept)) } {
            Ok(()) if dropped == 0 => return Ok(()),
            Ok(()) => {
                (kept, Error::InvalidInput(format!("the view allowed for {inserts} inserts")))
            }
            Err(error) => match error.progress() {
                Some(progress) => (progress.inserted, error.without_progress()),
                None => return Err(error),
            },
        };
        let columns = download(overflow, kept)?;
        let [keys, values] = columns.map(|column| column.slice(inserted, kept - inserted));
        Err(Error::NotAbsorbed { argument, keys, values, dropped, cause: cause.into() })
    }
}
