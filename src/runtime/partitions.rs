//! The memory of the lists in `kernels/dfcuda/sql/partitions.cuh`, for one launch.

use super::launcher::WARP_LANES;
use crate::Result;
use crate::codegen::args::{PartitionArgs, PipelineArgs, QUEUE_ROWS};
use crate::device::args::CARD_PIPELINE_THREADS;
use crate::device::{Buffer, Grid, Module, OTHER_SHARED_BYTES, Stream};

/// A large card's cache is in two halves, and what all threads use is in both.
const CACHE_HALVES: usize = 2;
/// Several are drained at once. With more, the ends of all the lists would not stay in the cache
/// until they are full.
const PARTITIONS: usize = 256;
/// A list has room for this many standard deviations above its share of the rows.
const DEVIATIONS: usize = 3;

const _: () = {
    let queued_rows = CARD_PIPELINE_THREADS as usize / WARP_LANES * QUEUE_ROWS as usize;
    assert!((queued_rows + PARTITIONS) * size_of::<u32>() <= OTHER_SHARED_BYTES);
};

pub struct Partitions {
    rows: Buffer,
    lengths: Buffer,
    list_rows: usize,
}

impl Partitions {
    /// Of slots that are better off without partitions.
    pub fn most_bytes_without(stream: &Stream) -> usize {
        stream.gpu().properties().l2_bytes / CACHE_HALVES
    }

    pub fn new(stream: &Stream, blocks: usize, rows: usize, row_bytes: usize) -> Result<Self> {
        let lists = PARTITIONS * blocks;
        let share = rows.div_ceil(lists);
        let list_rows = share + DEVIATIONS * share.isqrt();
        Ok(Self {
            rows: Buffer::new(stream, lists * list_rows * row_bytes)?,
            lengths: Buffer::of::<u32>(stream, lists)?,
            list_rows,
        })
    }

    /// Also returns where its part of shared memory ends.
    pub fn args(&self, shared_start: usize) -> (PartitionArgs, usize) {
        let args = PartitionArgs {
            count: PARTITIONS as u64,
            rows: self.rows.address(),
            list_rows: self.list_rows as u64,
            lengths: self.lengths.address(),
            shared_lengths_at: shared_start as u64,
        };
        (args, shared_start + PARTITIONS * size_of::<u32>())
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
            (self.lengths.len() / size_of::<u32>(), stream.gpu().properties().block_threads);
        let grid = Grid { blocks, block_threads, shared_bytes: 0 };
        // SAFETY: that launch wrote each list's length, and as many rows.
        unsafe { kernels.launch_grid(stream, "drain_partitions", grid, args) }
    }
}
