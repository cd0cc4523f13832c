//! A pipeline as a program for `kernels/dfcuda/interpreter`.

mod expr;
mod library;
mod only_match;
mod operands;
mod overload;
mod pipeline;
mod plain_lambda;
mod program;
mod sink;
mod tile;

pub use library::{define_reductions, interpreter_source};
pub use pipeline::translate;
pub use program::{Bound, Bytecode};
