//! Inserts rows by first reducing them to distinct keys. The kernels are in `bulk/combine.cuh`.

use super::{RawTable, table_memory};
use crate::Result;
use crate::device::{Buffer, Grid, Module};
use crate::table::args::{
    CACHE_BYTES, Changes, CombineArgs, EMPTY_BYTE, FetchArgs, MergeArgs, Pairs, TableMemory,
};
use crate::table::parameters::sealed::Rule;

/// As many as their registers allow.
const BLOCKS_PER_MULTIPROCESSOR: usize = 2;
/// Below the limit on keys, no probe gets this long. Threads overshoot that limit, and without a
/// cap they could each search a full table.
const PROBE_CAP: usize = 128;
/// Fewer would spend more on clearing and draining shared memory than on the rows.
const LEAST_ROWS_PER_THREAD: usize = 8;

impl RawTable {
    /// The rest of the cache is for the rows that stream past.
    fn most_combined_slots(&self) -> usize {
        self.stream.gpu().properties().l2_bytes * 2 / 3 / self.layout.slot_bytes()
    }

    pub(super) fn most_combined_keys(&self) -> usize {
        self.most_combined_slots() / 10 * 6
    }

    /// False if the rows have more than [`Self::most_combined_keys`], and nothing was done. That is
    /// known as soon as so many have been seen, so trying is cheap.
    ///
    /// # Safety
    /// As for [`Self::insert`].
    pub(super) unsafe fn combine_and_merge(
        &mut self,
        pairs: Pairs,
        in_order: bool,
    ) -> Result<bool> {
        let (stream, slot_bytes) = (&self.stream.clone(), self.layout.slot_bytes());
        let kernels = Module::load(stream.gpu(), &self.layout.combine_source())?;
        let slots = self.most_combined_slots().min(2 * pairs.len());
        let memory = Buffer::filled(stream, (slots + 1) * slot_bytes, EMPTY_BYTE)?;
        let must_succeed = pairs.len() <= self.most_combined_keys();
        let combined = table_memory(&memory, slots, if must_succeed { slots } else { PROBE_CAP });
        let reduced = if in_order { pairs.numbered_from(0) } else { pairs };
        // SAFETY: the caller vouches for the pairs, and `combined` has slots of their size.
        let distinct = unsafe { self.combine(&kernels, reduced, combined) }?;
        if distinct > self.most_combined_keys() {
            return Ok(false);
        }

        let mut changes = Buffer::zeroed::<Changes>(stream)?;
        let overwrites = (self.layout.rule == Rule::Replace).into();
        let run = |kernel, table: &Self, changes: &Buffer| {
            let args = MergeArgs {
                table: table.capped(),
                combined,
                changes: changes.address(),
                overwrites,
            };
            // SAFETY: both tables are this layout's, and merging comes after making room.
            unsafe { kernels.launch(stream, kernel, slots, &args) }
        };
        if distinct > self.room() {
            run("count_new", self, &changes)?;
            self.make_room(changes.read_one::<Changes>()?.filled as usize)?;
            changes.fill(0)?;
        }
        if in_order {
            // SAFETY: the values in `memory` are row numbers of `pairs`.
            unsafe { self.fetch_values(&memory, Pairs::default(), pairs) }?;
            run("settle_present", self, &changes)?;
        }
        run("merge", self, &changes)?;
        self.record(changes.read_one()?);
        Ok(true)
    }

    /// Returns the number of distinct keys, or some number that is too great.
    ///
    /// # Safety
    /// As for [`Self::insert`], and `combined` is an empty table of single slots.
    unsafe fn combine(
        &self,
        kernels: &Module,
        pairs: Pairs,
        combined: TableMemory,
    ) -> Result<usize> {
        let properties = self.stream.gpu().properties();
        let blocks = pairs.len().div_ceil(properties.bulk_threads * LEAST_ROWS_PER_THREAD);
        let grid = Grid {
            blocks: blocks.min(properties.multiprocessors * BLOCKS_PER_MULTIPROCESSOR),
            block_threads: properties.bulk_threads,
            shared_bytes: properties.bulk_threads * CACHE_BYTES as usize,
        };
        let distinct = Buffer::zeroed::<u64>(&self.stream)?;
        let args = CombineArgs {
            pairs,
            combined,
            distinct: distinct.address(),
            limit: self.most_combined_keys() as u64,
        };
        // SAFETY: the caller's promise.
        unsafe { kernels.launch_grid(&self.stream, "combine", grid, &args) }?;
        Ok(distinct.read_one::<u64>()? as usize)
    }

    /// Replaces each row number in `slots` by that row's value.
    ///
    /// # Safety
    /// As for [`Self::insert`], and the numbers count through `earlier`, then `later`.
    pub(super) unsafe fn fetch_values(
        &self,
        slots: &Buffer,
        earlier: Pairs,
        later: Pairs,
    ) -> Result<()> {
        let count = slots.len() / self.layout.slot_bytes();
        let args = FetchArgs {
            slots: slots.address(),
            slot_count: count as u64,
            earlier: earlier.values,
            earlier_count: earlier.count,
            later: later.values,
        };
        // SAFETY: the caller's promise.
        unsafe { self.access_kernels()?.launch(&self.stream, "fetch_values", count, &args) }
    }
}
