//! Fits bulk calls and growth into the device memory that is free.

use std::ops::Range;

use crate::device::Stream;
use crate::error::{Error, Result};

/// A batch takes one byte in this many of the free memory. The rest is for scratch and for growth.
const BATCH_DIVISOR: usize = 4;

/// Passes `rows` to `work` in order, in batches that fit if each row takes `row_bytes`.
///
/// Where `work` runs out of memory, what its error's progress leaves undone is tried in smaller
/// batches. The last error's progress counts from the start of `rows`.
pub fn insert_in_batches(
    stream: &Stream,
    rows: Range<usize>,
    row_bytes: usize,
    mut work: impl FnMut(Range<usize>) -> Result<()>,
) -> Result<()> {
    let (mut next, mut max) = (rows.start, usize::MAX);
    while next < rows.end {
        let fitting = (stream.gpu().budget().free_bytes() / BATCH_DIVISOR)
            .checked_div(row_bytes)
            .unwrap_or(max);
        let size = fitting.clamp(1, max).min(rows.end - next);
        (next, max) = match work(next..next + size) {
            Ok(()) => (next + size, max.saturating_mul(2)),
            Err(error @ Error::OutOfMemory { .. }) if size > 1 => {
                (next + error.progress().map_or(0, |done| done.inserted), size / 2)
            }
            Err(error) => return Err(error.in_batch_from(next - rows.start, rows.len())),
        };
    }
    Ok(())
}

/// The same for a call that inserts nothing, and so has no progress to report.
pub fn in_batches(
    stream: &Stream,
    rows: Range<usize>,
    row_bytes: usize,
    work: impl FnMut(Range<usize>) -> Result<()>,
) -> Result<()> {
    insert_in_batches(stream, rows, row_bytes, work).map_err(Error::without_progress)
}

/// Resizes to `wanted` or, while the driver lacks the memory, to sizes ever nearer `min`.
pub fn grow(min: usize, wanted: usize, mut resize: impl FnMut(usize) -> Result<()>) -> Result<()> {
    let mut extra = wanted.saturating_sub(min);
    loop {
        match resize(min + extra) {
            Err(Error::OutOfMemory { .. }) if extra > 0 => extra /= 2,
            outcome => return outcome,
        }
    }
}

/// Cuts `range` into the fewest parts of at most `max`, or of one, and makes them about equal.
pub fn evenly(range: Range<usize>, max: usize) -> impl Iterator<Item = Range<usize>> {
    let step = range.len().div_ceil(range.len().div_ceil(max.max(1)).max(1)).max(1);
    range.clone().step_by(step).map(move |start| start..range.end.min(start + step))
}
