//! One GPU: streams, memory, pinned staging, compiling and launching.

mod backend;
mod background;
mod budget;
mod buffer;
mod context;
mod cubin;
mod cuda;
mod disk_cache;
mod driver;
#[cfg(any(test, feature = "emulator"))]
mod emulator;
mod exit;
#[cfg(feature = "testing")]
mod faulty;
mod gpu;
mod kernel_cache;
mod loss;
mod module;
mod nvrtc;
mod nvrtc_search;
mod overflow;
mod pinned;
mod staging;
mod stream;
#[cfg(test)]
mod tests;
mod threads;

#[cfg_attr(not(feature = "emulator"), allow(dead_code))]
pub(crate) mod args {
    include!(concat!(env!("OUT_DIR"), "/platform_args.rs"));
}

pub(crate) use backend::Grid;
pub(crate) use buffer::Buffer;
#[cfg(feature = "testing")]
pub use faulty::FaultyGpu;
pub use gpu::{Gpu, GpuOptions};
pub(crate) use module::Module;
pub(crate) use nvrtc::ALL_OF_CUDA;
pub(crate) use staging::Staging;
pub(crate) use stream::{Detour, Stream};
pub(crate) use threads::{CORES, THREAD_POOL};

/// What an aggregate's states leave of shared memory, for queues of rows and lengths of lists.
pub(crate) const OTHER_SHARED_BYTES: usize = 34 << 10;

/// The name and text of every header in `kernels/`.
const HEADERS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/headers.rs"));

/// Options that both compilers take. An invalid float operation gives -NaN on x86.
const COMMON_OPTIONS: [&str; 2] = [
    "-std=c++17",
    if cfg!(target_arch = "x86_64") {
        "-DDFCUDA_HOST_NAN_IS_NEGATIVE=true"
    } else {
        "-DDFCUDA_HOST_NAN_IS_NEGATIVE=false"
    },
];
