//! The GPU's `ExecutionPlan`s.
//!
//! Neighbouring GPU operators are separate nodes, but only the top one executes: it lowers the
//! whole connected region to one program.

mod context;
mod details;
mod dynamic_filter;
mod exec;
mod host_filter;
mod input;
mod metrics;
mod node;
mod output;
mod plan_regions;
mod pool;
mod region;
mod scan;
mod spill_store;
mod threads;
mod uploader;

pub(crate) use details::Detail;
pub(crate) use dynamic_filter::{BoundedKey, DynamicFilter};
pub use exec::{
    GpuAggregateExec, GpuFilterExec, GpuHashJoinExec, GpuProjectionExec, GpuScanExec, GpuTopKExec,
};
pub(crate) use host_filter::HostFilter;
pub(crate) use input::task_failed;
pub(crate) use node::{GpuNode, Operator};
pub(crate) use plan_regions::{PlanRegions, region_tops};
pub(crate) use region::Region;
pub(crate) use scan::cached_scan;
