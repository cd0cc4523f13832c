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
//! | `connection` | The `connection` module: the SQL and the files of the command and of Python |
//! | `cli` | The `dfcuda` command |
//!
//! Building needs no CUDA toolkit. Using a GPU needs NVIDIA's driver and NVRTC.

#![warn(missing_docs)]
// The device layer has parts that only the SQL operators use.
#![cfg_attr(not(feature = "datafusion"), allow(dead_code, unused_imports))]

#[cfg(feature = "datafusion")]
use datafusion::execution::SessionStateBuilder;

mod device;
mod error;
#[doc(hidden)]
pub mod harness;
mod table;

#[cfg(feature = "datafusion")]
mod codegen;
#[cfg(feature = "datafusion")]
mod column;
#[cfg(feature = "connection")]
pub mod connection;
#[cfg(feature = "distributed")]
mod distributed;
#[cfg(feature = "connection")]
mod files;
#[cfg(feature = "datafusion")]
mod functions;
#[cfg(feature = "datafusion")]
mod ir;
#[cfg(feature = "datafusion")]
mod operators;
#[cfg(feature = "datafusion")]
mod optimizer;
#[cfg(feature = "datafusion")]
mod parquet;
#[cfg(feature = "datafusion")]
mod planner;
#[cfg(feature = "datafusion")]
mod runtime;
#[cfg(feature = "datafusion")]
mod session;
#[cfg(feature = "datafusion")]
mod sort;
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
pub use operators::{CpuReason, GpuConfig, GpuMode, GpuParquetScanExec};
#[cfg(feature = "datafusion")]
pub use planner::{
    GpuAggregateExec, GpuFilterExec, GpuHashJoinExec, GpuLimitExec, GpuNestedLoopJoinExec,
    GpuProjectionExec, GpuRule, GpuScanExec, GpuSortExec, GpuTopKExec, GpuUnionExec, GpuWindowExec,
    compile_fixed_kernels,
};
#[cfg(feature = "datafusion")]
pub use runtime::{GpuKernels, has_fixed_kernels};
#[cfg(feature = "datafusion")]
pub use session::{
    GpuCacheExt, GpuSessionStateBuilder, ResidentTable, execute_remembered, plan_with_cpu_reasons,
    sql_remembered,
};
pub use table::{
    BucketSlot, CapacityKind, Count, CustomReduction, Growth, HashFunction, HashTable,
    HashTableBuilder, Input, JoinKind, KeepFirst, Kernel, KernelArguments, Key, KeyIndex, Linear,
    Matches, Max, Min, Multimap, NO_ROW, Output, Policy, Reduction, Replace, RobinHood, Sum,
    TableView, Value, WideReduction, WideTable,
};

/// Adds [`with_gpu`](Self::with_gpu) to DataFusion's session builder.
#[cfg(feature = "datafusion")]
pub trait GpuExt: Into<SessionStateBuilder> {
    /// Runs the session's hash joins and aggregates on `gpu`, and registers the `gpu.*` settings.
    /// With `None`, everything stays on the CPU. A second call replaces the first.
    ///
    /// ```
    /// use datafusion::execution::SessionStateBuilder;
    /// use datafusion::prelude::SessionContext;
    /// use datafusion_cuda::{Gpu, GpuExt};
    ///
    /// let gpu = Gpu::open(0).ok();
    /// let state = SessionStateBuilder::new().with_default_features().with_gpu(gpu).build();
    /// let ctx = SessionContext::new_with_state(state);
    /// ```
    fn with_gpu(self, gpu: impl Into<Option<Gpu>>) -> GpuSessionStateBuilder {
        GpuSessionStateBuilder { builder: self.into(), gpu: gpu.into(), cluster: None }
    }

    /// Makes the session a `datafusion-distributed` coordinator for these workers, each a
    /// [`GpuWorker`]. They get its settings, and must see its files under the
    /// same paths. [`WorkerCredentials`] says how it gets their secret.
    ///
    /// A coordinator uses no GPU of its own, even if it is given one. For workers that come and go,
    /// convert the builder with `into`, and give it a `WorkerResolver`. Leave its `ChannelResolver`
    /// in place: that carries the settings and the secret.
    ///
    /// ```
    /// use datafusion::execution::SessionStateBuilder;
    /// use datafusion::prelude::SessionContext;
    /// use datafusion_cuda::GpuExt;
    ///
    /// let workers = ["http://127.0.0.1:7070".parse()?, "http://127.0.0.1:7071".parse()?];
    /// let builder = SessionStateBuilder::new().with_default_features();
    /// let ctx = SessionContext::new_with_state(builder.with_gpu_workers(workers).build());
    /// # Ok::<(), url::ParseError>(())
    /// ```
    #[cfg(feature = "distributed")]
    fn with_gpu_workers(
        self,
        workers: impl IntoIterator<Item = url::Url>,
    ) -> GpuSessionStateBuilder {
        let workers = distributed::FixedWorkers(workers.into_iter().collect());
        GpuSessionStateBuilder { cluster: Some(Box::new(workers)), ..self.with_gpu(None) }
    }
}

#[cfg(feature = "datafusion")]
impl GpuExt for SessionStateBuilder {}
#[cfg(feature = "datafusion")]
impl GpuExt for GpuSessionStateBuilder {}

#[cfg(all(doctest, feature = "datafusion"))]
#[doc = include_str!("../README.md")]
struct Readme;
