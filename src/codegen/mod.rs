//! Writes pipelines as CUDA C++.

mod bindings;
mod expr;
mod in_list;
mod kernel;

pub mod args {
    use crate::table::args::{Multimap, TableMemory};
    include!(concat!(env!("OUT_DIR"), "/sql_args.rs"));
}

pub use bindings::Bindings;
pub use kernel::{Kernel, SinkCode, Statement, generate};
