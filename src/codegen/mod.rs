//! Writes each pipeline twice: as CUDA C++, and as a program for the interpreter.

pub mod args;
mod bytecode;
mod kernel;
mod sink;
mod source;

pub use bytecode::{Bound, Bytecode, define_reductions, interpreter_source};
pub use kernel::{Kernel, generate};
pub use sink::SinkCode;
pub use source::Bindings;
