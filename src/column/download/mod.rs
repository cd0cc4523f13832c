//! From stored rows on the device to Arrow batches.

mod copy;
mod host_rows;

pub use copy::{download, download_pinned};
pub use host_rows::HostRows;
