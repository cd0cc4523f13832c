//! The DataFusion side of a run.

mod context;
mod dynamic_filter;
mod input;
mod memory;
mod metrics;
mod output;
mod spill_storage;
mod uploader;

pub use context::ExecutionContext;
pub use dynamic_filter::{BoundedKey, DynamicFilter};
pub use input::{Input, task_failed};
pub use metrics::RegionMetrics;
pub use output::Output;
pub use spill_storage::{BatchFile, SpillStorage};
