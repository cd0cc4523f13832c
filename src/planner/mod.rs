//! The optimizer rule: what can run on the GPU exactly, and why the rest cannot.

mod aggregate;
mod analyze;
mod config;
mod constructors;
mod dynamic_filter;
mod expr;
mod host_columns;
mod join;
mod kernel_size;
mod key;
mod limits;
mod may_fail;
mod offload_cost;
mod reasons;
mod replacements;
mod required_properties;
mod row_operators;
mod rule;
mod short_circuit;
mod size;
mod top_k;
mod types;

pub(crate) use analyze::CountingPlanner;
pub use config::{GpuConfig, GpuMode};
pub use reasons::{CpuReason, plan_with_cpu_reasons};
pub use rule::GpuRule;
#[cfg(feature = "distributed")]
pub(crate) use {
    reasons::{decline, is_any_join_or_aggregate},
    replacements::Replacements,
    size::files,
};
