//! The GPU's `ExecutionPlan`s.
//!
//! Neighbouring GPU operators are separate nodes, but only the top one executes: it lowers the
//! whole connected region to one program.

mod details;
mod exec;
mod node;
mod plan_regions;
mod region;
mod scan;

pub(crate) use details::Detail;
pub use exec::{
    GpuAggregateExec, GpuFilterExec, GpuHashJoinExec, GpuProjectionExec, GpuScanExec, GpuTopKExec,
};
pub(crate) use node::{GpuNode, Operator};
pub(crate) use plan_regions::{PlanRegions, region_tops};
pub(crate) use region::Region;
pub(crate) use scan::cached_scan;
