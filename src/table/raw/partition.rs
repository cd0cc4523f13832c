//! Radix-partitions rows by a table's segments, and builds each segment. The kernels are in
//! `bulk/partition.cuh` and `bulk/segments.cuh`.

use super::table::RawTable;
use crate::device::{Buffer, Grid, Module};
use crate::error::Result;
use crate::table::args::{
    MIN_BUCKET_BYTES, Overflow, PARTITION_BYTES, Pairs, PartitionArgs, Partitions, SCAN_BYTES,
    SEGMENT_BYTES, STAGING_BYTES, SegmentArgs,
};

/// A partition's capacity is its expected rows times this, plus a margin for chance.
const PARTITION_SLACK: f64 = 1.03;
/// That margin, in standard deviations of the count of distinct keys. Repeated keys spread it wider.
const PARTITION_DEVIATIONS: f64 = 12.0;
/// The fraction of the staging area in shared memory that a segment's expected rows may fill.
const STAGING_FILL: f64 = 0.85;

pub struct SegmentBuilder<'a> {
    table: &'a RawTable,
    pass_kernels: Module,
    segment_kernels: Module,
    rows: usize,
    overflow: Overflow,
    threads: usize,
}

/// The output of one pass.
struct Level {
    partitions: Partitions,
    count: usize,
    _memory: [Buffer; 2],
}

impl<'a> SegmentBuilder<'a> {
    pub fn new(table: &'a RawTable, rows: usize, overflow: Overflow) -> Result<Self> {
        let [pass_kernels, segment_kernels] = table.rebuild_kernels()?;
        let threads = table.stream.gpu().properties().bulk_threads;
        Ok(Self { table, pass_kernels, segment_kernels, rows, overflow, threads })
    }

    /// Writes every slot of the table, and adds its keys to `changes`.
    ///
    /// # Safety
    /// The sources hold `rows` pairs of the table's types, on its stream, and the overflow can
    /// hold as many.
    pub unsafe fn build(&self, sources: &[Pairs], changes: &Buffer) -> Result<()> {
        let shifts = self.shifts();
        let mut level = self.level(shifts[0], shifts.len() == 1)?;
        for &pairs in sources {
            let args = PartitionArgs { pairs, ..self.pass_args(&level, level.count) };
            // SAFETY: the caller's promise.
            unsafe { self.pass("partition_rows", pairs.len().div_ceil(self.tile_pairs()), &args) }?;
        }
        for (pass, &shift) in shifts.iter().enumerate().skip(1) {
            let next = self.level(shift, pass + 1 == shifts.len())?;
            let fan_out = 1 << (level.partitions.shift - next.partitions.shift);
            let args = PartitionArgs { from: level.partitions, ..self.pass_args(&next, fan_out) };
            let partition_blocks = (level.partitions.capacity as usize).div_ceil(self.tile_pairs());
            // SAFETY: the pass before filled `level`.
            unsafe { self.pass("repartition", level.count * partition_blocks, &args) }?;
            level = next;
        }

        let args = SegmentArgs {
            table: self.table.uncapped(),
            segments: level.partitions,
            overflow: self.overflow,
            changes: changes.address(),
        };
        let starts_bytes = (SEGMENT_BYTES / MIN_BUCKET_BYTES) as usize * size_of::<u32>();
        let threads = self.threads;
        let shared_bytes = threads * (STAGING_BYTES as usize + starts_bytes) + SCAN_BYTES as usize;
        let grid = Grid { blocks: level.count, block_threads: threads, shared_bytes };
        // SAFETY: a segment's buckets and pairs fit a block, by `segment_shift` and `level`.
        unsafe {
            self.segment_kernels.launch_grid(&self.table.stream, "build_segments", grid, &args)
        }
    }

    fn tile_pairs(&self) -> usize {
        self.threads * PARTITION_BYTES as usize / self.table.layout.slot_bytes()
    }

    fn staging_pairs(&self) -> usize {
        self.threads * STAGING_BYTES as usize / self.table.layout.slot_bytes()
    }

    fn rows_per_bucket(&self) -> f64 {
        self.rows as f64 / self.table.buckets as f64
    }

    /// A segment is 2^shift buckets.
    fn segment_shift(&self) -> u32 {
        let by_slots = self.threads * SEGMENT_BYTES as usize / self.table.layout.bucket_bytes;
        let by_rows = self.staging_pairs() as f64 * STAGING_FILL / self.rows_per_bucket();
        by_slots.min(by_rows as usize).max(1).ilog2()
    }

    /// For each pass, the size of its partitions. The passes split about equally wide.
    fn shifts(&self) -> Vec<u32> {
        let last = self.segment_shift();
        let bits = self.table.buckets.div_ceil(1 << last).next_power_of_two().ilog2();
        // A wider split would make the runs too short to fill whole memory lines.
        let max_bits = (self.threads / 2).ilog2();
        let passes = bits.div_ceil(max_bits).max(1);
        (0..passes).rev().map(|passes_after| last + bits * passes_after / passes).collect()
    }

    fn level(&self, shift: u32, is_last: bool) -> Result<Level> {
        let (stream, buckets) = (&self.table.stream, self.table.buckets);
        let count = buckets.div_ceil(1 << shift);
        let expected = self.rows_per_bucket() * buckets.min(1 << shift) as f64;
        let wanted = (expected * PARTITION_SLACK + expected.sqrt() * PARTITION_DEVIATIONS) as usize;
        // Partitions start on a memory line.
        let wanted = (wanted + 1).next_multiple_of(16);
        let capacity = if is_last { wanted.min(self.staging_pairs()) } else { wanted };
        let pairs = Buffer::new(stream, count * capacity * self.table.layout.slot_bytes())?;
        let counts = Buffer::filled(stream, count * size_of::<u32>(), 0)?;
        let partitions = Partitions {
            pairs: pairs.address(),
            counts: counts.address(),
            capacity: capacity as u64,
            shift: shift.into(),
        };
        Ok(Level { partitions, count, _memory: [pairs, counts] })
    }

    fn pass_args(&self, to: &Level, fan_out: usize) -> PartitionArgs {
        PartitionArgs {
            table: self.table.uncapped(),
            to: to.partitions,
            fan_out: fan_out as u64,
            overflow: self.overflow,
            ..PartitionArgs::default()
        }
    }

    /// # Safety
    /// `args` has the kernel's input.
    unsafe fn pass(&self, kernel: &str, blocks: usize, args: &PartitionArgs) -> Result<()> {
        let counters = 2 * args.fan_out as usize + 1;
        let shared_bytes = self.threads * PARTITION_BYTES as usize + counters * size_of::<u32>();
        let grid = Grid { blocks, block_threads: self.threads, shared_bytes };
        // SAFETY: the caller's promise, and the fan-out is below the block's size.
        unsafe { self.pass_kernels.launch_grid(&self.table.stream, kernel, grid, args) }
    }
}
