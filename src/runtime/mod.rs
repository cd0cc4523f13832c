//! Runs a program: its stages in order, on one stream and one thread.
//!
//! ```text
//! start -> executable -> stage -> executor: source -> kernel -> sink -> relation
//!                          |                                     |
//!                        spill <---------- partition <-----------+  if the sink outgrows the device
//! ```
//!
//! `host` is the DataFusion side of a run: its inputs, output, metrics and spill files.

mod arena;
mod arguments;
mod executable;
mod executor;
mod fixed_kernels;
mod gpu_kernels;
mod host;
mod host_filter;
mod launcher;
mod partition;
mod run;
mod sink;
mod source;
mod spill;
mod stage;
mod start;
mod tier;

pub use executable::Executable;
pub use fixed_kernels::{fixed_kernels, has_fixed_kernels};
pub use gpu_kernels::GpuKernels;
pub use host::{
    BoundedKey, DynamicFilter, InputPlan, ParquetReader, ParquetScan, task_failed, time_unit,
};
pub use host_filter::HostFilter;
pub use start::{RunInputs, start};
