//! Extensions of DataFusion's session, and the tables that it keeps on the GPU.

mod builder;
mod cache;
mod cpu_reasons;
mod host_copy;
mod load;
mod plan_key;
mod plan_slot;
mod remembered;
mod session_gpu;
mod state_key;
mod table;
mod text_key;

pub use builder::GpuSessionStateBuilder;
#[cfg(feature = "distributed")]
pub(crate) use builder::{Cluster, is_coordinator};
pub use cache::GpuCacheExt;
pub use cpu_reasons::plan_with_cpu_reasons;
pub use remembered::{execute_remembered, sql_remembered};
pub use table::ResidentTable;
#[cfg(feature = "connection")]
pub(crate) use {cache::as_resident, session_gpu::SessionGpu};
