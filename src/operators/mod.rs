//! The GPU's `ExecutionPlan`s. They all work alike, so a new kind of operator needs nothing here.
//!
//! Neighbouring GPU operators are separate nodes of DataFusion's plan, but they form one *region*.
//! Only its top node executes, and runs the whole region as one program.

mod config;
mod cpu_reason;
mod exec;
mod host_scan;
mod node;
mod operator;
mod parquet_scan;
mod region;
mod region_plan;

pub use config::{GpuConfig, GpuMode};
pub use cpu_reason::CpuReason;
pub(crate) use exec::plan_nodes;
pub(crate) use host_scan::HostScan;
pub(crate) use node::GpuNode;
pub(crate) use operator::{Detail, Operator};
pub use parquet_scan::GpuParquetScanExec;
pub(crate) use region::{PlanRef, Region};
pub(crate) use region_plan::scan_name;
