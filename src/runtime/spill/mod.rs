//! Reads a stage that has spilled. A pipeline then runs once for each batch that comes back, with
//! only that batch on the device.

mod groups;
mod join;
mod order;
mod split;

pub use groups::scan_groups;
pub use join::{probe_build, scan_build};
pub use order::emit_sorted;
pub use split::Split;
