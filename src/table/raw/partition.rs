//! Radix-partitions rows by their home buckets. The kernels are in `bulk/partition.cuh`.

use std::ops::Range;

use super::layout::Layout;
use crate::device::{Buffer, Grid, Module, Stream, WARP_LANES};
use crate::error::Result;
use crate::table::args::{
    BIN_BYTES, BRANCH_BYTES, Overflow, PARTITION_BYTES, Pairs, PartitionArgs, Partitions,
    TableMemory, VECTOR_BYTES,
};

/// Partitions, and the memory that they own.
pub struct Level {
    pub partitions: Partitions,
    memory: [Buffer; 2],
}

impl Level {
    pub fn own_bytes(&self) -> usize {
        self.memory.iter().map(Buffer::len).sum()
    }
}

/// Memory that partitions may use before they allocate any.
#[derive(Default)]
pub struct Lent {
    pub address: u64,
    pub partitions: usize,
}

pub struct Partitioner<'a> {
    stream: &'a Stream,
    kernels: Module,
    table: TableMemory,
    overflow: Overflow,
    threads: usize,
    slot_bytes: usize,
}

impl<'a> Partitioner<'a> {
    /// Of `table`, only the extent and the seed are used.
    pub fn new(
        stream: &'a Stream,
        layout: &Layout,
        table: TableMemory,
        overflow: Overflow,
    ) -> Result<Self> {
        let kernels = Module::load(stream.gpu(), &layout.partition_source())?;
        let (threads, slot_bytes) = (stream.gpu().properties().bulk_threads, layout.slot_bytes());
        Ok(Self { stream, kernels, table, overflow, threads, slot_bytes })
    }

    /// A wider split would make the runs too short to fill whole memory lines.
    pub fn max_fan_out(stream: &Stream) -> usize {
        stream.gpu().properties().bulk_threads / 2
    }

    /// The slots for `rows` rows in a partition, with the padding of a split into `fan_out`.
    pub fn capacity_for(&self, rows: f64, fan_out: usize) -> usize {
        let vector_pairs = VECTOR_BYTES as usize / self.slot_bytes;
        let padding = ((vector_pairs - 1) * fan_out) as f64 / 2.0 / self.tile_pairs() as f64;
        // Partitions start on a memory line.
        ((rows * (1.0 + padding)) as usize + 1).next_multiple_of(16)
    }

    pub fn level(
        &self,
        numbers: Range<usize>,
        shift: u32,
        capacity: usize,
        lent: Lent,
    ) -> Result<Level> {
        let own_bytes = (numbers.len() - lent.partitions) * capacity * self.slot_bytes;
        let pairs = Buffer::new(self.stream, own_bytes)?;
        let counts = Buffer::filled(self.stream, numbers.len() * size_of::<u32>(), 0)?;
        let partitions = Partitions {
            first: numbers.start as u64,
            count: numbers.len() as u64,
            pairs: lent.address,
            more_pairs: pairs.address(),
            split: lent.partitions as u64,
            counts: counts.address(),
            capacity: capacity as u64,
            shift: shift.into(),
        };
        Ok(Level { partitions, memory: [pairs, counts] })
    }

    /// Adds those of the rows that belong to the partitions in `to`.
    ///
    /// # Safety
    /// `pairs` are of the layout's types, on the stream.
    pub unsafe fn partition_rows(&self, pairs: Pairs, to: &Level) -> Result<()> {
        let args = PartitionArgs { pairs, ..self.args(to, to.partitions.count as usize) };
        // SAFETY: the caller's promise.
        unsafe { self.launch("partition_rows", pairs.len().div_ceil(self.tile_pairs()), &args) }
    }

    /// Fills `to`, whose partitions are all those that some of `from` split into.
    pub fn repartition(&self, from: &Level, to: &Level) -> Result<()> {
        let fan_out = 1 << (from.partitions.shift - to.partitions.shift);
        let args = PartitionArgs { from: from.partitions, ..self.args(to, fan_out) };
        let parents = (to.partitions.count as usize).div_ceil(fan_out);
        let parent_blocks = (from.partitions.capacity as usize).div_ceil(self.tile_pairs());
        // SAFETY: a level's counts cover only what has been written.
        unsafe { self.launch("repartition", parents * parent_blocks, &args) }
    }

    fn tile_pairs(&self) -> usize {
        self.threads * PARTITION_BYTES as usize / self.slot_bytes
    }

    fn args(&self, to: &Level, fan_out: usize) -> PartitionArgs {
        assert!(fan_out <= Self::max_fan_out(self.stream));
        let bin_vectors = self.threads * BIN_BYTES as usize / VECTOR_BYTES as usize / fan_out;
        PartitionArgs {
            table: self.table,
            to: to.partitions,
            fan_out: fan_out as u64,
            bin_pairs: (bin_vectors * VECTOR_BYTES as usize / self.slot_bytes) as u64,
            overflow: self.overflow,
            ..PartitionArgs::default()
        }
    }

    /// # Safety
    /// `args` has the kernel's input.
    unsafe fn launch(&self, kernel: &str, blocks: usize, args: &PartitionArgs) -> Result<()> {
        let shared_bytes = self.threads * BIN_BYTES as usize
            + Self::max_fan_out(self.stream) * BRANCH_BYTES as usize
            + WARP_LANES * size_of::<u32>();
        let grid = Grid { blocks, block_threads: self.threads, shared_bytes };
        // SAFETY: the caller's promise, and the fan-out is below the block's size.
        unsafe { self.kernels.launch_grid(self.stream, kernel, grid, args) }
    }
}
