//! Bulk calls that add no key.
//!
//! Every address given to these is of enough items of the table's types, on the table's stream.

use std::ops::Range;

use super::{PairList, RawTable};
use crate::Result;
use crate::device::{Buffer, Grid};
use crate::table::args::{
    Changes, EntriesArgs, EraseArgs, LookupArgs, Overflow, SCAN_BYTES, WIDE_BUCKET_LANES,
};

impl RawTable {
    /// # Safety
    /// See the top of this file. `values` may be null.
    pub unsafe fn look_up(&self, keys: u64, count: usize, values: u64, found: u64) -> Result<()> {
        let args = LookupArgs { table: self.uncapped(), keys, count: count as u64, values, found };
        // Small blocks that end after one round keep the most reads under way.
        let block_threads = self.stream.gpu().properties().block_threads / 2;
        let threads =
            count * if self.layout.bucket_bytes > 32 { WIDE_BUCKET_LANES as usize } else { 1 };
        let blocks = threads.div_ceil(block_threads).min(i32::MAX as usize);
        let grid = Grid { blocks, block_threads, shared_bytes: 0 };
        // SAFETY: the caller's promise.
        unsafe { self.access_kernels()?.launch_grid(&self.stream, "lookup", grid, &args) }
    }

    /// Returns how many keys were removed.
    ///
    /// # Safety
    /// See the top of this file.
    pub unsafe fn erase(&mut self, keys: u64, count: usize) -> Result<usize> {
        let changes = Buffer::zeroed::<Changes>(&self.stream)?;
        let table = self.uncapped();
        let args = EraseArgs { table, keys, count: count as u64, changes: changes.address() };
        // SAFETY: the caller's promise.
        unsafe { self.access_kernels()?.launch(&self.stream, "erase", count, &args) }?;
        let changes: Changes = changes.read_one()?;
        self.record(changes);
        Ok(changes.erased as usize)
    }

    /// Returns how many entries these slots have. For all slots, it does not wait for the device.
    ///
    /// # Safety
    /// See the top of this file.
    pub unsafe fn list_entries(
        &self,
        slots: Range<usize>,
        keys: u64,
        values: u64,
    ) -> Result<usize> {
        let count = Buffer::zeroed::<u64>(&self.stream)?;
        let args = EntriesArgs {
            table: self.uncapped(),
            first_slot: slots.start as u64,
            end_slot: slots.end as u64,
            entries: Overflow { keys, values, capacity: self.len as u64, count: count.address() },
        };
        let (slots, shared_bytes) = (slots.len(), SCAN_BYTES as usize + size_of::<u64>());
        let kernels = self.access_kernels()?;
        // SAFETY: the caller's promise.
        unsafe {
            kernels.launch_with_shared(&self.stream, "list_entries", slots, shared_bytes, &args)
        }?;
        Ok(if slots == self.slot_count() { self.len } else { count.read_one::<u64>()? as usize })
    }

    pub(super) fn entries(&self) -> Result<PairList> {
        let list = PairList::new(&self.stream, &self.layout, self.len)?;
        if self.len > 0 {
            // SAFETY: the list has room for every entry.
            unsafe {
                self.list_entries(0..self.slot_count(), list.keys.address(), list.values.address())
            }?;
        }
        Ok(list)
    }
}
