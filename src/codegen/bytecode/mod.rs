//! A pipeline as a program for `kernels/dfcuda/interpreter`.

mod expr;
mod library;
mod operands;
mod overload;
mod pipeline;
mod plain_lambda;
mod program;

pub use library::{define_reductions, interpreter_source};
pub use pipeline::translate;
pub use program::{Bound, Bytecode};
