//! Lowers an optimized plan to stages of pipelines.
//!
//! Filters, projections and probes extend the open pipelines. A join's build side, an aggregate and
//! the output are pipeline breakers: they end them, as a stage of the program.

mod aggregate;
mod aggregate_state;
mod build_side;
mod join;
mod late_materialization;
mod pipelines;
mod plan;
mod top_k;

pub use pipelines::Pipelines;
pub use plan::lower;
