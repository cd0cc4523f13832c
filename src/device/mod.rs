//! One GPU: its streams, its memory, and compiling and launching kernels.

pub(crate) mod args;
mod backend;
mod buffer;
mod compile;
mod exit;
#[cfg(feature = "testing")]
mod faulty;
mod gpu;
mod memory;
mod module;
mod slowness;
mod staging;
mod stream;
mod threads;

pub(crate) use backend::{DeviceProperties, Grid, OTHER_SHARED_BYTES, WARP_LANES};
pub(crate) use buffer::Buffer;
pub(crate) use compile::{ALL_OF_CUDA, JUMP_TABLES};
#[cfg(feature = "testing")]
pub use faulty::FaultyGpu;
pub use gpu::{Gpu, GpuOptions};
pub(crate) use memory::MAX_POOLED_BYTES;
pub(crate) use module::Module;
pub(crate) use slowness::Slowness;
pub(crate) use staging::Staging;
pub(crate) use stream::{Stream, StreamOrderGuard};
pub(crate) use threads::{CORES, THREAD_POOL, thread_pool};
