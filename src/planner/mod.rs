//! The optimizer rule: what can run on the GPU exactly, and why the rest cannot.

mod aggregate;
mod analyze;
mod config;
mod cpu_reason;
mod dynamic_filter;
mod early_exit;
mod expr;
mod fallback;
mod host_columns;
mod join;
mod kernel_size;
mod key;
mod may_fail;
mod nodes;
mod offload;
mod offload_cost;
mod physical;
mod replacements;
mod required_properties;
mod rewrite;
mod row_operators;
mod rule;
mod scan;
mod short_circuit;
mod top_k;
mod types;

pub(crate) use analyze::CountingPlanner;
pub use config::{GpuConfig, GpuMode};
pub use cpu_reason::CpuReason;
pub(crate) use cpu_reason::ReasonLog;
pub use nodes::{
    GpuAggregateExec, GpuFilterExec, GpuHashJoinExec, GpuProjectionExec, GpuScanExec, GpuTopKExec,
};
pub use rule::GpuRule;
pub(crate) use scan::cached_scan;
#[cfg(feature = "distributed")]
pub(crate) use {
    fallback::decline,
    nodes::as_gpu_node,
    offload::is_any_join_or_aggregate,
    physical::{PlanRef, files, partitions},
    replacements::Replacements,
};
