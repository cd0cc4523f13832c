//! A spilled build side: a tree of partitions, each leaf of which is cut into batches that fit on
//! the device.

use std::mem;

use super::spill_partition::SpillPartition;
use crate::device::Buffer;

/// A partition that keeps more than this fraction of its parent is not partitioned again.
const SKEWED_FRACTION: f64 = 0.875;
/// Partitioning a row again takes about as long as this many uploads of it.
const REPARTITION_COST: usize = 2;

pub struct SpilledBuild {
    pub trees: Vec<Tree>,
    /// The join's `ProbeFlags`, which all the batches share.
    pub flags: Buffer,
    /// What a row takes on the device, with its place in the index.
    pub row_bytes: usize,
    pub has_key: bool,
}

pub enum Tree {
    Split(Vec<Tree>),
    Leaf(Leaf),
}

pub struct Leaf {
    pub partition: SpillPartition,
    /// At least one.
    pub batches: Vec<Batch>,
    /// Most of its rows have one key, so hashing cannot make it smaller.
    is_skewed: bool,
}

/// As many consecutive record batches as fit on the device.
#[derive(Default)]
pub struct Batch {
    pub record_batches: usize,
    pub rows: usize,
    /// A bit for each of its rows that has matched.
    pub matched: Vec<u8>,
}

impl Tree {
    pub fn of(partitions: Vec<SpillPartition>, row_bytes: usize, max_bytes: usize) -> Vec<Self> {
        let total: usize = partitions.iter().map(|partition| partition.bytes(row_bytes)).sum();
        let leaf = |partition: SpillPartition| {
            let is_skewed = partition.bytes(row_bytes) as f64 > SKEWED_FRACTION * total as f64;
            let batches = batches(&partition, row_bytes, max_bytes);
            Self::Leaf(Leaf { partition, batches, is_skewed })
        };
        partitions.into_iter().map(leaf).collect()
    }

    pub fn leaves(&mut self) -> Vec<&mut Leaf> {
        match self {
            Self::Split(trees) => trees.iter_mut().flat_map(Self::leaves).collect(),
            Self::Leaf(leaf) => vec![leaf],
        }
    }
}

fn batches(partition: &SpillPartition, row_bytes: usize, memory: usize) -> Vec<Batch> {
    let (mut batches, mut last, mut bytes) = (Vec::new(), Batch::default(), 0);
    for size in &partition.sizes {
        if bytes > 0 && bytes + size.bytes(row_bytes) > memory {
            batches.push(mem::take(&mut last));
            bytes = 0;
        }
        bytes += size.bytes(row_bytes);
        last.record_batches += 1;
        last.rows += size.rows;
    }
    batches.push(last);
    batches
}

impl Leaf {
    /// Whether partitioning both sides again moves fewer rows than sending these probe rows past
    /// every batch, or their two bitmaps would take over a quarter of a batch.
    pub fn is_worth_repartitioning(&self, probe_rows: usize, memory: usize) -> bool {
        let repeated = (self.batches.len() - 1) * probe_rows;
        let cost = REPARTITION_COST * (self.partition.rows() + probe_rows);
        // Moving the rows would lose their bits.
        let has_matched =
            || self.batches.iter().flat_map(|batch| &batch.matched).any(|&bits| bits != 0);
        repeated > cost.min(self.batches.len() * memory) && !self.is_skewed && !has_matched()
    }
}
