//! The optimizer rule: what can run on the GPU exactly, and why the rest cannot.

mod aggregate;
mod analyze;
mod config;
mod constructors;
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
mod offload;
mod offload_cost;
mod physical;
mod replacements;
mod required_properties;
mod rewrite;
mod row_operators;
mod rule;
mod short_circuit;
mod size;
mod top_k;
mod types;

pub(crate) use analyze::CountingPlanner;
pub use config::{GpuConfig, GpuMode};
pub use cpu_reason::CpuReason;
pub(crate) use cpu_reason::ReasonLog;
pub use rule::GpuRule;
#[cfg(feature = "distributed")]
pub(crate) use {
    fallback::decline, offload::is_any_join_or_aggregate, physical::files,
    replacements::Replacements,
};
