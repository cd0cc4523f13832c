//! The runs of equal keys among sorted rows.

use super::args::SortArgs;
use super::keys::Keys;
use crate::device::{Buffer, WARP_LANES};
use crate::error::Result;
use crate::table::Offsets;

/// Both hold 32-bit numbers.
pub struct Runs {
    /// For each place in the order, the number of its run.
    pub numbers: Buffer,
    /// The place where each run starts, and then the end of the last.
    pub starts: Buffer,
}

/// # Safety
/// `order` is the address of a 32-bit row number for each of the keys' rows.
pub unsafe fn find_runs(keys: &Keys, order: u64) -> Result<Runs> {
    let stream = &keys.stream;
    let warpfuls = keys.rows.div_ceil(WARP_LANES);
    let (mut marks, votes) =
        (Offsets::new(stream, warpfuls)?, Buffer::of::<u32>(stream, warpfuls)?);
    let args = SortArgs { order, marks: marks.address(), votes: votes.address(), ..keys.args() };
    // SAFETY: the caller's promise, and each warpful has a mark and its votes.
    unsafe { keys.launch("mark_runs", 1, args) }?;
    let starts = Buffer::of::<u32>(stream, marks.accumulate()? as usize + 1)?;
    let numbers = Buffer::of::<u32>(stream, keys.rows)?;
    let args = SortArgs { run_numbers: numbers.address(), run_starts: starts.address(), ..args };
    // SAFETY: there is a start for each mark.
    unsafe { keys.launch("list_runs", 1, args) }?;
    Ok(Runs { numbers, starts })
}
