//! SQL's scalar functions, a file to each family.

pub mod datetime;
mod entry;
pub mod math;
pub mod string;

pub use entry::{Implementation, ScalarFunction};
