//! The GPU's `ExecutionPlan`s.
//!
//! Neighbouring GPU operators are separate nodes, but only the top one executes: it lowers the
//! whole connected region to one program.

mod exec;
mod input;
mod metrics;
mod node;
mod output;
mod region;
mod uploader;

pub use exec::{GpuAggregateExec, GpuFilterExec, GpuHashJoinExec, GpuProjectionExec};
pub(crate) use node::{GpuNode, Operation, Operator};
