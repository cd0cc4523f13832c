//! Extensions of DataFusion's session, and the tables that it keeps on the GPU.

mod builder;
mod cache;
mod cpu_reasons;
mod load;
mod table;

pub use builder::GpuSessionStateBuilder;
#[cfg(feature = "distributed")]
pub(crate) use builder::{Cluster, is_coordinator};
pub use cache::GpuCacheExt;
pub use cpu_reasons::plan_with_cpu_reasons;
pub use table::ResidentTable;
