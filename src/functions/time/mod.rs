//! Dates, times, timestamps and durations: what their functions, operators and casts share.

pub(super) mod calendar;
mod cast;
pub(super) mod clock;
pub(super) mod span;
pub(super) mod zone;

pub use cast::cast_time;
pub use clock::{DAY, ticks_per_second};
pub use span::Span;
