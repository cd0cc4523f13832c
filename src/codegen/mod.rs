//! Writes pipelines as CUDA C++.

pub mod args;
mod expr;
mod kernel;

pub use expr::Bindings;
pub use kernel::{Kernel, SinkCode, Statement, generate};
