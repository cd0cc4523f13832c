//! Sorts rows that are stored on the device, and finds their runs of equal keys. It knows no plan.

pub mod args;
mod keys;
mod radix;
mod rounds;
mod runs;

pub use keys::{Keys, SORT_SOURCES, SortColumn};
pub use rounds::sort;
pub use runs::{Runs, find_runs};
