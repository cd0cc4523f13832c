//! A GPU hash table, and DataFusion's hash aggregate and hash join built on it.
//!
//! [`Gpu`] opens a device. [`HashTable`] is the table by itself, and needs no DataFusion; nor do
//! [`KeyIndex`] and [`WideTable`] for wide keys, [`Multimap`] for joins, and [`Kernel`] for your
//! own CUDA code.
//! With the `datafusion` feature, `GpuExt::with_gpu` moves a session's joins and aggregates to
//! the device, and `GpuCacheExt::cache_on_gpu` keeps a table there. `plan_with_cpu_reasons` says
//! why an operator stays on the CPU, and `strict` makes a session refuse or mend what DataFusion
//! itself gets wrong.
//!
//! | Feature | Adds |
//! |---|---|
//! | `datafusion` (default) | The operators and the rule. Without it, only the table is built. |
//! | `distributed` | `GpuExt::with_gpu_workers` and `GpuWorker`, for `datafusion-distributed` |
//! | `emulator` | `Gpu::emulator`, which runs the kernels on the CPU for tests |
//! | `cli` | The `dfcuda` command |
//!
//! Building needs no CUDA toolkit. Using a GPU needs NVIDIA's driver and NVRTC.

#![warn(missing_docs)]
// The device layer has parts that only the SQL operators use.
#![cfg_attr(not(feature = "datafusion"), allow(dead_code, unused_imports))]

mod device;
mod error;
mod table;

#[cfg(feature = "datafusion")]
mod codegen;
#[cfg(feature = "datafusion")]
mod column;
#[cfg(feature = "distributed")]
mod distributed;
#[cfg(feature = "datafusion")]
mod functions;
#[cfg(feature = "datafusion")]
mod ir;
#[cfg(feature = "datafusion")]
mod operators;
#[cfg(feature = "datafusion")]
mod optimizer;
#[cfg(feature = "datafusion")]
mod planner;
#[cfg(feature = "datafusion")]
mod runtime;
#[cfg(feature = "datafusion")]
mod session;
#[cfg(feature = "datafusion")]
pub mod strict;

pub use {arrow, bytemuck, cudarc};

#[cfg(feature = "testing")]
#[doc(hidden)]
pub use device::FaultyGpu;
pub use device::{Gpu, GpuOptions};
#[cfg(feature = "distributed")]
pub use distributed::{GpuWorker, WorkerCredentials};
pub use error::{Error, Progress, Result};
#[cfg(feature = "datafusion")]
pub use operators::{
    GpuAggregateExec, GpuFilterExec, GpuHashJoinExec, GpuProjectionExec, GpuScanExec, GpuTopKExec,
};
#[cfg(feature = "datafusion")]
pub use planner::{CpuReason, GpuConfig, GpuMode, GpuRule, plan_with_cpu_reasons};
#[cfg(feature = "datafusion")]
pub use session::{GpuCacheExt, GpuExt, GpuSessionStateBuilder, ResidentTable};
pub use table::{
    BucketSlot, CapacityKind, Count, CustomReduction, Growth, HashFunction, HashTable,
    HashTableBuilder, Input, JoinKind, KeepFirst, Kernel, KernelArguments, Key, KeyIndex, Linear,
    Matches, Max, Min, Multimap, NO_ROW, Output, Policy, Reduction, Replace, RobinHood, Sum,
    TableView, Value, WideReduction, WideTable,
};

#[cfg(all(doctest, feature = "datafusion"))]
#[doc = include_str!("../README.md")]
struct Readme;
