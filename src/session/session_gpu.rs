//! The extension by which a session's tables find its GPU.

use crate::Gpu;

/// What `with_gpu` was given.
pub struct SessionGpu(pub Option<Gpu>);
