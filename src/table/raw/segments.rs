//! Builds a table segment by segment, from rows that are partitioned by their segments. The kernels
//! are in `bulk/segments.cuh`.
//!
//! The first pass keeps its partitions in the table's own memory, and later ones split a few of
//! those at a time, so the scratch memory does not depend on the number of rows.

use super::partition::{Lent, Level, Partitioner};
use super::table::RawTable;
use crate::device::{Buffer, DeviceProperties, Grid, Module, WARP_LANES};
use crate::error::Result;
use crate::table::args::{
    FILTER_BYTES, Overflow, Pairs, SCAN_BYTES, SEGMENT_BUCKETS, STAGING_BYTES, SegmentArgs,
};
use crate::table::memory::evenly;

/// A partition's capacity is its expected rows times this, plus a margin for chance.
const PARTITION_SLACK: f64 = 1.03;
/// That margin, in standard deviations of the count of distinct keys. Repeated keys spread it wider.
const PARTITION_DEVIATIONS: f64 = 12.0;
/// The fraction of the pairs that a block can hold that a segment's expected rows may be.
const STAGING_FILL: f64 = 0.85;
/// A segment of this many bytes for each thread suits every card's shared memory.
const MIN_SEGMENT_BYTES: usize = 64;

pub struct SegmentBuilder<'a> {
    table: &'a RawTable,
    device: DeviceProperties,
    partitioner: Partitioner<'a>,
    kernels: Module,
    rows: usize,
    expects_repeats: bool,
    overflow: Overflow,
    changes: &'a Buffer,
}

impl<'a> SegmentBuilder<'a> {
    pub fn new(
        table: &'a RawTable,
        rows: usize,
        expects_repeats: bool,
        overflow: Overflow,
        changes: &'a Buffer,
    ) -> Result<Self> {
        let (stream, layout) = (&table.stream, &table.layout);
        stream.gpu().prepare_modules(&[layout.partition_source(), layout.segments_source()])?;
        let partitioner = Partitioner::new(stream, layout, table.uncapped(), overflow)?;
        let kernels = Module::load(stream.gpu(), &layout.segments_source())?;
        let device =
            DeviceProperties { scratch_bytes: table.scratch_bytes(), ..stream.gpu().properties() };
        Ok(Self { table, device, partitioner, kernels, rows, expects_repeats, overflow, changes })
    }

    /// Writes every slot of the table, and adds its keys to the changes.
    ///
    /// # Safety
    /// The sources hold `rows` pairs of the table's types, on its stream.
    pub unsafe fn build(&self, sources: &[Pairs]) -> Result<()> {
        let shifts = self.shifts();
        let mut done = 0;
        // With far more rows than slots, this takes several rounds, which each read all rows.
        while done < self.partitions(shifts[0]) {
            #[cfg(test)]
            super::ways::Way::Round.note();
            let level = self.first_level(done, &shifts)?;
            for &pairs in sources {
                // SAFETY: the caller's promise.
                unsafe { self.partitioner.partition_rows(pairs, &level) }?;
            }
            let spare_bytes = (4 * self.device.scratch_bytes).saturating_sub(level.own_bytes());
            self.build_from(&level, &shifts[1..], spare_bytes / (shifts.len() - 1).max(1))?;
            done += level.partitions.count as usize;
        }
        Ok(())
    }

    /// As many partitions from `first` on as there is room for. None lies before its own buckets,
    /// so building them in order overwrites none that is still to be read.
    fn first_level(&self, first: usize, shifts: &[u32]) -> Result<Level> {
        let (shift, layout) = (shifts[0], &self.table.layout);
        let all = self.partitions(shift);
        let capacity = self.capacity(shift, all);
        if shifts.len() == 1 {
            return self.partitioner.level(0..all, shift, capacity, Lent::default());
        }
        let own_slots = layout.bucket_slots() << shift;
        let capacity = capacity.max(own_slots);
        let unbuilt_slots = self.table.buckets * layout.bucket_slots() - first * own_slots;
        let lent = Lent {
            address: self.table.memory.address() + (first * own_slots * layout.slot_bytes()) as u64,
            partitions: unbuilt_slots / capacity,
        };
        let more = (3 * self.device.scratch_bytes / layout.slot_bytes() / capacity).max(1);
        self.partitioner.level(
            first..all.min(first + lent.partitions + more),
            shift,
            capacity,
            lent,
        )
    }

    /// Splits `level` by each of `shifts`, in groups of about `level_bytes`, and builds its segments.
    fn build_from(&self, level: &Level, shifts: &[u32], level_bytes: usize) -> Result<()> {
        let Some((&shift, later_shifts)) = shifts.split_first() else {
            return self.build_segments(level);
        };
        let fan_out = 1 << (level.partitions.shift - u64::from(shift));
        let capacity = self.capacity(shift, fan_out);
        let parent_bytes = fan_out * capacity * self.table.layout.slot_bytes();
        let first = level.partitions.first as usize;
        let parents = first..first + level.partitions.count as usize;
        for group in evenly(parents, level_bytes / parent_bytes) {
            let children = group.start * fan_out..self.partitions(shift).min(group.end * fan_out);
            let children = self.partitioner.level(children, shift, capacity, Lent::default())?;
            self.partitioner.repartition(level, &children)?;
            self.build_from(&children, later_shifts, level_bytes)?;
        }
        Ok(())
    }

    fn build_segments(&self, segments: &Level) -> Result<()> {
        let buckets = 1 << segments.partitions.shift;
        let args = SegmentArgs {
            table: self.table.uncapped(),
            segments: segments.partitions,
            staging_slots: self.staging_slots(buckets) as u64,
            expects_repeats: self.expects_repeats.into(),
            overflow: self.overflow,
            changes: self.changes.address(),
        };
        let grid = Grid {
            blocks: segments.partitions.count as usize,
            block_threads: self.device.bulk_threads,
            shared_bytes: self.shared_bytes(buckets),
        };
        // SAFETY: a segment's buckets and pairs fit a block, by `segment_shift` and `capacity`.
        unsafe {
            let stream = &self.table.stream;
            self.kernels.launch_grid(stream, "build_segments", grid, &args)?;
            self.kernels.launch(stream, "place_tails", grid.blocks * WARP_LANES, &args)
        }
    }

    fn partitions(&self, shift: u32) -> usize {
        self.table.buckets.div_ceil(1 << shift)
    }

    fn rows_per_bucket(&self) -> f64 {
        self.rows as f64 / self.table.buckets as f64
    }

    /// Of each partition of a split into `fan_out`.
    fn capacity(&self, shift: u32, fan_out: usize) -> usize {
        let expected = self.rows_per_bucket() * self.table.buckets.min(1 << shift) as f64;
        let rows = expected * PARTITION_SLACK + expected.sqrt() * PARTITION_DEVIATIONS;
        let capacity = self.partitioner.capacity_for(rows, fan_out);
        if shift == self.segment_shift() { capacity.min(self.block_pairs()) } else { capacity }
    }

    fn block_pairs(&self) -> usize {
        self.device.bulk_threads * STAGING_BYTES as usize / self.table.layout.slot_bytes()
    }

    /// They hold all of a block's pairs, and a tail of a fair length.
    fn staging_slots(&self, buckets: usize) -> usize {
        let slots = buckets * self.table.layout.bucket_slots();
        self.block_pairs().max(slots + self.device.bulk_threads / 4)
    }

    fn shared_bytes(&self, buckets: usize) -> usize {
        let threads = self.device.bulk_threads;
        let groups = threads * SEGMENT_BUCKETS as usize + WARP_LANES;
        let staging_bytes = self.staging_slots(buckets) * self.table.layout.slot_bytes();
        groups * size_of::<u32>()
            + threads * FILTER_BYTES as usize
            + SCAN_BYTES as usize
            + staging_bytes
    }

    /// A segment is 2^shift buckets.
    fn segment_shift(&self) -> u32 {
        let threads = self.device.bulk_threads;
        let small = threads * MIN_SEGMENT_BYTES / self.table.layout.bucket_bytes;
        let is_large = self.shared_bytes(2 * small) <= self.device.bulk_shared_bytes;
        let by_rows = self.block_pairs() as f64 * STAGING_FILL / self.rows_per_bucket();
        (small << u32::from(is_large)).min(by_rows as usize).max(1).ilog2()
    }

    /// For each pass, the size of its partitions. The passes split about equally wide, and the
    /// first no wider than the others, since its partitions lie far apart.
    fn shifts(&self) -> Vec<u32> {
        let last = self.segment_shift();
        let bits = self.partitions(last).next_power_of_two().ilog2();
        let passes = bits.div_ceil(Partitioner::max_fan_out(&self.table.stream).ilog2()).max(1);
        (0..passes)
            .rev()
            .map(|passes_after| last + (bits * passes_after).div_ceil(passes))
            .collect()
    }
}
