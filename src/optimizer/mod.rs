//! Plans the inside of a region from the sizes of its tables and the statistics of its resident
//! columns: the order of its joins, the method of each, and the filters that their keys give to
//! other scans.
//!
//! No estimate looks at a literal's value, so new values lead to the same kernels. Around an input
//! of unknown size, or an expression that could fail on rows that DataFusion's order would spare it,
//! DataFusion's order stays.

mod cost;
mod early_joins;
mod estimate;
mod lower;
mod optimize;
mod order;
mod plan;
mod rows;
mod runtime_filters;

pub use rows::{Planner, Rows};
