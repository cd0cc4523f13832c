//! Rows that have no room on the device, partitioned on the host.

mod build_side;
mod partitioner;
mod spill_partition;

pub use build_side::{Leaf, SpilledBuild, Tree};
pub use partitioner::{FAN_OUT, Partitioner, Partitioning, repartition};
pub use spill_partition::{SpillPartition, Upload};
