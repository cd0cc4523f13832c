//! Plans the inside of a region from the statistics of its resident columns: the order of its
//! joins, the method of each, and the filters that their keys give to other scans.
//!
//! No estimate looks at a literal's value, so new values lead to the same kernels. Where rows come
//! from the host, or an expression could fail on rows that DataFusion's order would spare it,
//! DataFusion's order stays.

mod cost;
mod estimate;
mod key_filters;
mod lower;
mod optimize;
mod order;
mod plan;
mod rows;

pub use rows::{Planner, Rows};
