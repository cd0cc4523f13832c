//! The optimizer rule: what can run on the GPU exactly, and why the rest cannot.

mod aggregate;
mod cached_scan;
mod calibration;
mod chain_length;
mod dictionaries;
mod early_exit;
mod early_regions;
mod expr;
mod fallback;
mod host_columns;
mod host_copies;
mod join;
mod limit;
mod logical_rules;
mod nodes;
mod offload_cost;
mod other_joins;
mod parquet;
mod physical;
mod policy;
mod required_properties;
mod rewrite;
mod row_filters;
mod row_operators;
mod rule;
mod short_circuit;
mod sort;
mod sort_memory;
mod union;
mod window;

pub use cached_scan::GpuScanExec;
pub(crate) use cached_scan::cached_scan;
pub use calibration::{compile_fixed_kernels, measure_machine};
pub(crate) use early_regions::EarlyRegions;
#[cfg(feature = "connection")]
pub(crate) use host_columns::{HOST_COLUMN, host_column_reason};
pub(crate) use logical_rules::speed_up_logical_rules;
pub use nodes::{
    GpuAggregateExec, GpuFilterExec, GpuHashJoinExec, GpuLimitExec, GpuNestedLoopJoinExec,
    GpuProjectionExec, GpuSortExec, GpuTopKExec, GpuUnionExec, GpuWindowExec,
};
pub(crate) use parquet::scan_for_cache;
pub(crate) use physical::{files, has_expression, partitions};
pub(crate) use rule::CountingPlanner;
pub use rule::GpuRule;
#[cfg(feature = "distributed")]
pub(crate) use {
    fallback::report_fallback,
    nodes::as_gpu_node,
    offload_cost::{known_rows, row_bytes},
    parquet::translate as gpu_parquet_scan,
    physical::{is_offloadable, plan_may_fail},
    rewrite::Replacements,
};
