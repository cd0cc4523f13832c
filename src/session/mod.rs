//! The way in: extensions of DataFusion's session, and the tables that it keeps on the GPU.

mod builder;
mod cache;
mod load;
mod statistics;
mod table;

pub use builder::{GpuExt, GpuSessionStateBuilder};
pub use cache::GpuCacheExt;
pub(crate) use cache::SessionGpu;
pub use table::ResidentTable;
