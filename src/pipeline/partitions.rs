//! The memory of the lists in `kernels/dfcuda/sql/partitions.cuh`, for one launch.

use super::args::{PartitionArgs, PipelineArgs};
use crate::Result;
use crate::device::{Buffer, Grid, Module, Stream};

/// The lists stream through the cache too, and a large card keeps what it holds twice.
const PARTITIONS_PER_CACHE: usize = 6;
/// With more, the ends of all the lists no longer stay in the cache until they are full.
const MOST_PARTITIONS: usize = 256;
/// A list has room for this many standard deviations above its share of the rows.
const DEVIATIONS: usize = 3;

pub struct Partitions {
    rows: Buffer,
    lengths: Buffer,
    count: usize,
    list_rows: usize,
}

impl Partitions {
    /// How many suit slots of this size. `None` if those need none.
    pub fn count_for(stream: &Stream, bytes: usize) -> Option<usize> {
        let cache = stream.gpu().shape().l2_bytes;
        (bytes > cache).then(|| (bytes * PARTITIONS_PER_CACHE / cache).min(MOST_PARTITIONS))
    }

    pub fn new(
        stream: &Stream,
        count: usize,
        blocks: usize,
        rows: usize,
        row_bytes: usize,
    ) -> Result<Self> {
        let (lists, share) = (count * blocks, rows.div_ceil(count * blocks));
        let list_rows = share + DEVIATIONS * share.isqrt();
        Ok(Self {
            rows: Buffer::new(stream, lists * list_rows * row_bytes)?,
            lengths: Buffer::of::<u32>(stream, lists)?,
            count,
            list_rows,
        })
    }

    /// Also returns where its part of shared memory ends.
    pub fn args(&self, shared_start: usize) -> (PartitionArgs, usize) {
        let args = PartitionArgs {
            count: self.count as u64,
            rows: self.rows.address(),
            list_rows: self.list_rows as u64,
            lengths: self.lengths.address(),
            shared_lengths_at: shared_start as u64,
        };
        (args, shared_start + self.count * size_of::<u32>())
    }

    /// # Safety
    /// The pipeline in `kernels` has been launched with these arguments, which hold [`Self::args`].
    pub unsafe fn drain(
        self,
        stream: &Stream,
        kernels: &Module,
        args: &PipelineArgs,
    ) -> Result<()> {
        let (blocks, block_threads) =
            (self.lengths.len() / size_of::<u32>(), stream.gpu().shape().block_threads);
        let grid = Grid { blocks, block_threads, shared_bytes: 0 };
        // SAFETY: that launch wrote each list's length, and as many rows.
        unsafe { kernels.launch_grid(stream, "drain_partitions", grid, args) }
    }
}
