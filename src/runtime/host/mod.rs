//! The DataFusion side of a run.

mod batches;
mod context;
mod dynamic_filter;
mod input;
mod join_error;
mod key_set;
mod memory;
mod metrics;
mod output;
mod parquet;
mod prefilter;
mod spill_storage;
mod uploader;

pub use context::ExecutionContext;
pub use dynamic_filter::{BoundedKey, DynamicFilter};
pub use input::{Input, InputPlan};
pub use join_error::task_failed;
pub use key_set::KeySet;
pub use metrics::RegionMetrics;
pub use output::Output;
pub use parquet::{ParquetReader, ParquetScan, time_unit};
pub use spill_storage::{BatchFile, SpillStorage};
