//! Fused work: its description, the generator that makes kernels of it, and the runner.
//!
//! A [`Flow`] is a stream of rows being described. Filters, projections and probes extend it; a
//! join's build side, an aggregate and the output end it, as a stage of a [`Program`].

mod aggregate;
mod assemble;
mod bindings;
mod build_side;
mod carry;
mod dictionary_filters;
mod display;
mod expr;
mod facts;
mod feed;
mod filling;
mod flow;
mod function;
mod generate;
mod generate_expr;
mod groups;
mod host;
mod in_list;
mod interval;
mod join;
mod keys;
mod launcher;
mod literal;
mod local_states;
mod measures;
mod partitions;
mod program;
mod relation;
mod runner;
mod sink;
mod slots;
mod spill;
mod supply;
mod top_k;

mod args {
    use crate::table::args::{Multimap, TableMemory};
    include!(concat!(env!("OUT_DIR"), "/sql_args.rs"));
}

pub use aggregate::Grouping;
pub use build_side::{Method, Strategy};
use expr::Variable;
pub use expr::{Expr, Op, intern};
pub use facts::Facts;
pub use flow::Flow;
pub use function::Function;
pub use host::{Batches, Host, Report, Shelf};
pub use interval::Interval;
pub use join::{Join, JoinKind, Keep};
pub use keys::KeySet;
pub use literal::{Literal, Scalar};
pub use measures::Measure;
pub use program::Program;
pub use relation::INDEX_BYTES;
pub use top_k::{SortKey, TopK};
