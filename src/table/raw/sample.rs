//! Estimates the number of keys from a random sample of rows, to choose how they are inserted.

use super::table::table_memory;
use crate::device::{Buffer, Grid, Module, Stream};
use crate::error::Result;
use crate::table::args::{DEFAULT_BUCKET_BYTES, EMPTY_BYTE, Pairs, Sample, SampleArgs};

/// With this many times the root of the number of keys, about 50 pairs of rows have equal keys.
const ROWS_PER_ROOT: usize = 10;

/// How many equally frequent keys would repeat as often as these do. With skew, that is far fewer
/// than there are. It is within a third for up to `max_keys` of them.
///
/// # Safety
/// `pairs` are of the types that `kernels` are for, on `stream`.
pub unsafe fn effective_keys(
    stream: &Stream,
    kernels: &Module,
    pairs: Pairs,
    max_keys: usize,
) -> Result<usize> {
    let block_threads = stream.gpu().properties().block_threads;
    let blocks = (ROWS_PER_ROOT * max_keys.isqrt()).div_ceil(block_threads);
    let buckets = blocks * block_threads;
    let counts = Buffer::filled(stream, (buckets + 1) * DEFAULT_BUCKET_BYTES as usize, EMPTY_BYTE)?;
    let sample = Buffer::zeroed::<Sample>(stream)?;
    let args = SampleArgs {
        pairs: pairs.numbered_from(0),
        counts: table_memory(&counts, buckets, buckets),
        sample: sample.address(),
    };
    let grid = Grid { blocks, block_threads, shared_bytes: 0 };
    // SAFETY: the caller's promise, and each thread has a bucket.
    unsafe { kernels.launch_grid(stream, "sample", grid, &args) }?;
    let Sample { rows, collisions } = sample.read_one()?;
    Ok((rows * rows / (2 * collisions + 1)) as usize)
}
