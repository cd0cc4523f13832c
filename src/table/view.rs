//! Lends a table to a user's kernel, and takes in what the kernel did. See `table/borrowed.cuh`.

use std::fmt;
use std::mem::offset_of;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};

use super::args::{Changes, Loan};
use super::raw::{PairList, RawTable};
use super::{HashTable, Key, Policy, Reduction, Value};
use crate::device::Buffer;
use crate::{Error, Result};

/// A table as an argument of a [`Kernel`](super::Kernel). It comes from [`HashTable::view`].
#[must_use]
pub struct View<'a> {
    pub(super) table: &'a mut RawTable,
    inserts: usize,
    download: fn(&PairList, usize) -> Result<[ArrayRef; 2]>,
}

impl<K: Key, V: Value, R: Reduction, P: Policy> HashTable<K, V, R, P> {
    /// CUDA C++ that includes the headers, and gives the type of this table's views this name.
    pub fn cuda_declaration(&self, name: &str) -> String {
        format!(
            "#include \"dfcuda/table.cuh\"\n#include \"dfcuda/table/borrowed.cuh\"\n\
             namespace dfcuda::declared_{name} {{\n{}}}\n\
             using {name} = dfcuda::Borrowed<dfcuda::declared_{name}::Table>;\n",
            self.raw.layout().declaration()
        )
    }

    /// Borrows the table for one launch, in which `insert` is called at most `inserts` times.
    ///
    /// The launch has an overflow buffer for that many pairs. Those that the table has no room for
    /// go there, and the table grows and takes them in when the kernel has ended.
    pub fn view(&mut self, inserts: usize) -> View<'_> {
        let download = |list: &PairList, count| -> Result<[ArrayRef; 2]> {
            let keys = K::array(list.keys.read(count)?, None);
            Ok([Arc::new(keys), Arc::new(V::array(list.values.read(count)?, None))])
        };
        View { table: &mut self.raw, inserts, download }
    }
}

impl fmt::Debug for View<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").field("inserts", &self.inserts).finish_non_exhaustive()
    }
}

/// A view with the memory for its launch.
pub(super) struct Lent<'a> {
    view: View<'a>,
    changes: Buffer,
    overflow: PairList,
}

impl<'a> Lent<'a> {
    pub fn new(view: View<'a>) -> Result<Self> {
        let stream = view.table.stream();
        let changes = Buffer::zeroed::<Changes>(stream)?;
        let overflow = PairList::new(stream, view.table.layout(), view.inserts)?;
        Ok(Self { view, changes, overflow })
    }

    pub fn loan(&self) -> Loan {
        let (table, changes) = (&self.view.table, self.changes.address());
        Loan {
            table: table.capped(),
            overflow: self.overflow.overflow(changes + offset_of!(Changes, overflowed) as u64),
            changes,
            // An old value that is being carried could land on a newer one. So where order matters,
            // no key moves during the launch, and new keys wait in the overflow buffer.
            tickets: if table.layout().follows_order() { 0 } else { table.room() as u64 },
        }
    }

    /// The table's stream must be ordered after the kernel.
    pub fn absorb(self) -> Result<()> {
        let View { table, inserts, download } = self.view;
        let changes: Changes = self.changes.read_one()?;
        table.record(changes);
        let kept = inserts.min(changes.overflowed as usize);
        // SAFETY: the kernel wrote that many pairs of the table's types.
        if let Err(error) = unsafe { table.insert(self.overflow.first(kept)) } {
            let Some(left) = error.progress() else {
                return Err(error);
            };
            let [keys, values] = download(&self.overflow, kept)?
                .map(|column| column.slice(left.inserted, left.not_inserted));
            return Err(Error::NotAbsorbed {
                keys,
                values,
                cause: error.without_progress().into(),
            });
        }
        if kept < changes.overflowed as usize {
            return Err(Error::InvalidInput(format!(
                "the view allowed for {inserts} inserts, and {} more than that found no room. \
                 Those were dropped; all the other pairs are in the table",
                changes.overflowed as usize - kept
            )));
        }
        // A linear table fills past its load in a kernel. If it cannot grow now, it still works.
        if table.len() > table.capacity() && table.obstacle_to_growth().is_none() {
            table
                .reserve(table.len())
                .or_else(|e| if e.is_lack_of_room() { Ok(()) } else { Err(e) })?;
        }
        Ok(())
    }
}
