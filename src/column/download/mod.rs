//! From stored rows on the device to Arrow batches.

mod batch;
mod copy;
mod host_rows;

pub use batch::to_batch;
pub use copy::{download, download_pinned};
pub use host_rows::HostRows;
