//! Turns a region's plan into a program: it chooses the order, sides and methods of the joins,
//! places runtime filters, and lowers the result to pipelines. [`optimize`] lists the passes.
//!
//! No estimate looks at a literal's value, so new values lead to the same kernels. Around an input
//! of unknown size, or an expression that could fail on rows that DataFusion's order would spare it,
//! DataFusion's order stays.

mod bind;
mod bound_plan;
mod builder;
mod cardinality;
mod columns;
mod dictionary_filters;
mod estimate;
mod join_graph;
mod join_method;
mod join_order;
mod join_pushdown;
mod keys;
mod lower;
mod passes;
mod runtime_filters;

pub use cardinality::Cardinality;
pub use passes::optimize;
