//! The device's memory budget, and pinned host memory.

mod budget;
mod overflow;
mod pinned;

pub use budget::{AdmissionPermit, Budget};
pub use overflow::HostOverflow;
pub use pinned::{HostBuffer, MAX_POOLED_BYTES, Pinned, PinnedPool};
