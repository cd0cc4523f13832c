//! What the command, the benchmarks and the tests share. It is no part of the public API, and the
//! engine does not use it.

#[cfg(feature = "cli")]
mod answer;
mod results;
#[cfg(feature = "cli")]
pub mod tables;

#[cfg(feature = "cli")]
pub use answer::{Answer, Cell};
pub use results::{ResultsFile, cpu_cores, median};

#[cfg(feature = "datafusion")]
pub use crate::planner::measure_machine;
