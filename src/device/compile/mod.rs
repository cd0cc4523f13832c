//! Compiles kernel text, and caches the result in memory and on disk.

mod background;
mod compiler;
mod disk_cache;
#[cfg(any(test, feature = "emulator"))]
mod host_compiler;
mod kernel_cache;
mod nvrtc;
mod nvrtc_process;
mod nvrtc_search;
mod nvrtc_worker;

pub use background::BackgroundCompiler;
pub use compiler::Compiler;
#[cfg(any(test, feature = "emulator"))]
pub use host_compiler::HostCompiler;
pub use kernel_cache::{KernelCache, LoadTimes, Wish};
pub use nvrtc::{ALL_OF_CUDA, JUMP_TABLES};
pub use nvrtc_search::find_nvrtc;
