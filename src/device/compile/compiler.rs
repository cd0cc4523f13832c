//! What NVRTC and the emulator's C++ compiler have in common.

use crate::error::Result;

pub const HEADERS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/headers.rs"));

/// An invalid float operation gives -NaN on x86, and kernels must agree with the host.
pub const COMMON_OPTIONS: [&str; 2] = [
    "-std=c++17",
    if cfg!(target_arch = "x86_64") {
        "-DDFCUDA_HOST_NAN_IS_NEGATIVE=true"
    } else {
        "-DDFCUDA_HOST_NAN_IS_NEGATIVE=false"
    },
];

pub trait Compiler: Send + Sync {
    /// Everything but the source that decides what `compile` returns. Its first line is for people.
    fn identity(&self) -> String;
    fn compile(&self, source: &str) -> Result<Vec<u8>>;
}
