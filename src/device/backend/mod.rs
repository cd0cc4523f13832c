//! What runs kernels: a real GPU, or the emulator.

pub mod cuda;
#[cfg(any(test, feature = "emulator"))]
pub mod emulator;
mod interface;

pub use interface::{
    Backend, DeviceProperties, Grid, Launch, LoadedModule, OTHER_SHARED_BYTES, Priority, StreamId,
    WARP_LANES,
};
