//! Inserts rows by first reducing them to distinct keys. The kernels are in `bulk/combine.cuh`.

use super::table::{RawTable, table_memory};
use crate::device::{Buffer, Grid, Module};
use crate::error::Result;
use crate::table::args::{
    CACHE_BYTES, Changes, CombineArgs, EMPTY_BYTE, FetchArgs, MergeArgs, Pairs, TableMemory,
};
use crate::table::parameters::sealed::ReductionKind;

/// Bounds the scratch memory, and keeps row numbers and partitions' counts within 32 bits.
const MAX_BATCH_ROWS: usize = 1 << 28;
/// As many as their registers allow.
const BLOCKS_PER_MULTIPROCESSOR: usize = 2;
/// Below the limit on keys, no probe gets this long. Threads overshoot that limit, and without a
/// cap they could each search a full table.
const PROBE_CAP: usize = 128;
/// Fewer would spend more on clearing and draining shared memory than on the rows.
const MIN_ROWS_PER_THREAD: usize = 8;

/// The rest of the cache is for the rows that stream past.
fn max_combined_slots(table: &RawTable) -> usize {
    table.stream.gpu().properties().l2_bytes * 2 / 3 / table.layout.slot_bytes()
}

fn max_combined_keys(table: &RawTable) -> usize {
    max_combined_slots(table) / 10 * 6
}

/// Offers `pairs` to `insert` in order. A batch goes in whole or not at all: one that `insert`
/// declines, or has no space for, is halved. An error says how many first rows are in.
pub fn insert_halving(
    table: &mut RawTable,
    pairs: Pairs,
    mut insert: impl FnMut(&mut RawTable, Pairs) -> Result<bool>,
) -> Result<()> {
    let (mut done, mut max, mut size) = (0, MAX_BATCH_ROWS, MAX_BATCH_ROWS);
    while done < pairs.len() {
        let rows = size.min(max).min(pairs.len() - done);
        let batch = pairs.slice(table.layout.key_bytes, table.layout.value_bytes, done, rows);
        match insert(table, batch) {
            Ok(true) => (done, size) = (done + rows, 2 * rows),
            Err(error) if rows == 1 || !error.is_out_of_space() => {
                return Err(error.in_batch_from(done, pairs.len()));
            }
            Ok(false) | Err(_) => (max, size) = (max_combined_keys(table), rows / 2),
        }
    }
    Ok(())
}

/// False if the rows have more than [`max_combined_keys`], and nothing was done. That is
/// known as soon as so many have been seen, so trying is cheap.
///
/// # Safety
/// As for [`insert`](super::insert).
pub unsafe fn combine_and_merge(
    table: &mut RawTable,
    pairs: Pairs,
    in_order: bool,
) -> Result<bool> {
    let (stream, slot_bytes) = (&table.stream.clone(), table.layout.slot_bytes());
    let kernels = Module::load(stream.gpu(), &table.layout.combine_source())?;
    let slots = max_combined_slots(table).min(2 * pairs.len());
    let memory = Buffer::filled(stream, (slots + 1) * slot_bytes, EMPTY_BYTE)?;
    let must_succeed = pairs.len() <= max_combined_keys(table);
    let combined = table_memory(&memory, slots, if must_succeed { slots } else { PROBE_CAP });
    let reduced = if in_order { pairs.numbered_from(0) } else { pairs };
    // SAFETY: the caller vouches for the pairs, and `combined` has slots of their size.
    let distinct = unsafe { combine(table, &kernels, reduced, combined) }?;
    if distinct > max_combined_keys(table) {
        return Ok(false);
    }

    let mut changes = Buffer::zeroed::<Changes>(stream)?;
    let overwrites = (table.layout.reduction == ReductionKind::Replace).into();
    let run = |kernel, table: &RawTable, changes: &Buffer| {
        let args =
            MergeArgs { table: table.capped(), combined, changes: changes.address(), overwrites };
        // SAFETY: both tables are this layout's, and the table has grown before it is merged into.
        unsafe { kernels.launch(stream, kernel, slots, &args) }
    };
    if distinct > table.remaining_capacity() {
        run("count_new", table, &changes)?;
        table.grow_for(changes.read_one::<Changes>()?.filled as usize)?;
        changes.fill(0)?;
    }
    if in_order {
        // SAFETY: the values in `memory` are row numbers of `pairs`.
        unsafe { fetch_values(table, &memory, Pairs::default(), pairs) }?;
        run("resolve_present", table, &changes)?;
    }
    run("merge", table, &changes)?;
    table.record(changes.read_one()?);
    Ok(true)
}

/// Returns the number of distinct keys, or some number that is too great.
///
/// # Safety
/// As for [`insert`](super::insert), and `combined` is an empty table of single slots.
unsafe fn combine(
    table: &RawTable,
    kernels: &Module,
    pairs: Pairs,
    combined: TableMemory,
) -> Result<usize> {
    let properties = table.stream.gpu().properties();
    let blocks = pairs.len().div_ceil(properties.bulk_threads * MIN_ROWS_PER_THREAD);
    let grid = Grid {
        blocks: blocks.min(properties.multiprocessors * BLOCKS_PER_MULTIPROCESSOR),
        block_threads: properties.bulk_threads,
        shared_bytes: properties.bulk_threads * CACHE_BYTES as usize,
    };
    let distinct = Buffer::zeroed::<u64>(&table.stream)?;
    let args = CombineArgs {
        pairs,
        combined,
        distinct: distinct.address(),
        limit: max_combined_keys(table) as u64,
    };
    // SAFETY: the caller's promise.
    unsafe { kernels.launch_grid(&table.stream, "combine", grid, &args) }?;
    Ok(distinct.read_one::<u64>()? as usize)
}

/// Replaces each row number in `slots` by that row's value.
///
/// # Safety
/// As for [`insert`](super::insert), and the numbers count through `earlier`, then `later`.
pub unsafe fn fetch_values(
    table: &RawTable,
    slots: &Buffer,
    earlier: Pairs,
    later: Pairs,
) -> Result<()> {
    let count = slots.len() / table.layout.slot_bytes();
    let args = FetchArgs {
        slots: slots.address(),
        slot_count: count as u64,
        earlier: earlier.values,
        earlier_count: earlier.count,
        later: later.values,
    };
    // SAFETY: the caller's promise.
    unsafe { table.access_kernels()?.launch(&table.stream, "fetch_values", count, &args) }
}
