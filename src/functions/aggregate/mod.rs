//! SQL's aggregate functions, a file to each family.

pub mod average;
mod entry;
pub mod first_last;
pub mod general;
mod primitives;
pub mod statistical;

pub use entry::{AggregateCall, AggregateFunction, Arguments};
