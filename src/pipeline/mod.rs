//! Fused work: its description, the generator that makes kernels of it, and the runner.
//!
//! A [`Flow`] is a stream of rows being described. Filters, projections and probes extend it; a
//! join's build side, an aggregate and the output end it, as a stage of a [`Program`].

mod aggregate;
mod expr;
mod flow;
mod generate;
mod generate_expr;
mod groups;
mod join;
mod launcher;
mod literal;
mod program;
mod runner;
mod sink;

mod args {
    use crate::table::args::{Multimap, TableMemory};
    include!(concat!(env!("OUT_DIR"), "/sql_args.rs"));
}

pub use aggregate::{Grouping, Measure};
pub use expr::{Expr, Function, Op, intern};
pub use flow::Flow;
pub use join::{Join, JoinKind, Keep};
pub use literal::{Literal, Scalar};
pub use program::Program;
pub use runner::{Host, Report};
