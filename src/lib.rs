//! A GPU hash table, and DataFusion's hash aggregate and hash join built on it.
//!
//! [`Gpu`] opens a device. [`HashTable`] is the table by itself, and needs no DataFusion.
//! With the `datafusion` feature, `GpuExt::with_gpu` moves a session's joins and aggregates to
//! the device.

#![warn(missing_docs)]
// The device layer has parts that only the SQL operators use.
#![cfg_attr(not(feature = "datafusion"), allow(dead_code, unused_imports))]

mod device;
mod error;
mod table;

#[cfg(feature = "datafusion")]
mod column;
#[cfg(feature = "datafusion")]
mod operators;
#[cfg(feature = "datafusion")]
mod pipeline;
#[cfg(feature = "datafusion")]
mod planner;

pub use {arrow, cudarc};

pub use device::{Gpu, GpuOptions};
pub use error::{Error, Result};
#[cfg(feature = "datafusion")]
pub use operators::{GpuAggregateExec, GpuFilterExec, GpuHashJoinExec, GpuProjectionExec};
#[cfg(feature = "datafusion")]
pub use planner::{GpuConfig, GpuExt, GpuMode, GpuRule, GpuSessionStateBuilder};
pub use table::{
    HashTable, Input, Key, Linear, Min, Policy, Reduction, Replace, RobinHood, Sum, Value,
};
