//! Detects the type of a column of text from all of its values.

mod dates;
mod detector;
mod numbers;
mod stats;

pub use detector::{Column, TextFallback, TypeDetector, ValueFormat};
pub use numbers::{Digits, normalize as normalize_number};
pub use stats::{ColumnStats, Kind, Position};
