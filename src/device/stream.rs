//! An ordered queue of device work.

use std::sync::Arc;

use super::Gpu;
use super::backend::{Backend, StreamId};
use crate::Result;

/// Clones name the same queue. The last one returns it to the device's pool.
#[derive(Clone)]
pub struct Stream(Arc<Lease>);

struct Lease {
    gpu: Gpu,
    id: StreamId,
}

impl Stream {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let idle = gpu.0.idle_streams.lock().pop();
        let id = idle.map_or_else(|| gpu.0.backend.create_stream(), Ok)?;
        Ok(Self(Arc::new(Lease { gpu: gpu.clone(), id })))
    }

    pub fn gpu(&self) -> &Gpu {
        &self.0.gpu
    }

    pub fn synchronize(&self) -> Result<()> {
        self.backend().synchronize(self.id())
    }

    pub(super) fn id(&self) -> StreamId {
        self.0.id
    }

    pub(super) fn backend(&self) -> &dyn Backend {
        self.0.gpu.0.backend.as_ref()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.gpu.0.idle_streams.lock().push(self.id);
    }
}
