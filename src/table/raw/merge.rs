//! Inserts rows by combining them, and merging the result. The kernels are in `bulk/merge.cuh`.

use super::combine::{Combined, combine};
use super::table::RawTable;
use crate::device::{Buffer, Module};
use crate::error::Result;
use crate::table::args::{Changes, FetchArgs, MergeArgs, Pairs};
use crate::table::parameters::sealed::ReductionKind;

/// False if the rows have too many keys to combine, and nothing was done.
///
/// # Safety
/// As for [`insert`](super::insert).
pub unsafe fn combine_and_merge(
    table: &mut RawTable,
    pairs: Pairs,
    in_order: bool,
) -> Result<bool> {
    let stream = &table.stream.clone();
    let kernels = Module::load(stream.gpu(), &table.layout.combine_source())?;
    let reduced = if in_order { pairs.numbered_from(0) } else { pairs };
    // SAFETY: the caller's promise.
    let combined = unsafe { combine(table, &kernels, reduced) }?;
    let Some(Combined { memory, view: combined, keys }) = combined else { return Ok(false) };

    let mut changes = Buffer::zeroed::<Changes>(stream)?;
    let overwrites = (table.layout.reduction == ReductionKind::Replace).into();
    let run = |kernel, table: &RawTable, changes: &Buffer| {
        let args =
            MergeArgs { table: table.capped(), combined, changes: changes.address(), overwrites };
        // SAFETY: both tables are this layout's, and the table has grown before it is merged into.
        unsafe { kernels.launch(stream, kernel, combined.extent.buckets as usize, &args) }
    };
    if keys > table.remaining_capacity() {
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
