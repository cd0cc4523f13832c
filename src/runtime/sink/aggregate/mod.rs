//! The sinks of an aggregate, one for each way in which a row finds its group's state.

mod local_states;
mod numbered;
mod radix_partitions;
mod slots;
mod states;
mod ungrouped;

pub use numbered::NumberedGroups;
pub use slots::Slots;
pub use ungrouped::Ungrouped;
