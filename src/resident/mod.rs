//! Tables that stay on the GPU between queries.

mod cache;
mod load;
mod statistics;
mod table;

pub use cache::GpuCacheExt;
pub(crate) use cache::SessionGpu;
pub use table::ResidentTable;
