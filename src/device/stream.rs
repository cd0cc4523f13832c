//! An ordered queue of device work.

use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::Gpu;
use super::backend::{Backend, StreamId};
use crate::Result;

/// Clones name the same queue. The last one returns it to the device's pool.
#[derive(Clone)]
pub struct Stream(Arc<Lease>);

struct Lease {
    gpu: Gpu,
    id: StreamId,
    /// Set if the stream is a caller's, and not from the pool.
    owner: Option<Arc<CudaStream>>,
}

impl Stream {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let idle = gpu.0.idle_streams.lock().pop();
        let id = idle.map_or_else(|| gpu.0.backend.create_stream(), Ok)?;
        Ok(Self(Arc::new(Lease { gpu: gpu.clone(), id, owner: None })))
    }

    pub fn adopt(gpu: &Gpu, stream: &Arc<CudaStream>) -> Result<Self> {
        let id = gpu.0.backend.identify_stream(stream)?;
        Ok(Self(Arc::new(Lease { gpu: gpu.clone(), id, owner: Some(Arc::clone(stream)) })))
    }

    pub fn gpu(&self) -> &Gpu {
        &self.0.gpu
    }

    pub fn synchronize(&self) -> Result<()> {
        self.backend().synchronize(self.id())
    }

    /// Until the result is dropped, work on this stream is ordered as if it were on `other`.
    pub fn stand_in_for(&self, other: &Stream) -> Result<Detour> {
        other.precede(self)?;
        Ok(Detour { on: self.clone(), from: other.clone() })
    }

    fn precede(&self, later: &Stream) -> Result<()> {
        if self.id() == later.id() { Ok(()) } else { self.backend().order(self.id(), later.id()) }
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
        if self.owner.is_none() {
            self.gpu.0.idle_streams.lock().push(self.id);
        }
    }
}

#[must_use]
pub struct Detour {
    on: Stream,
    from: Stream,
}

impl Drop for Detour {
    fn drop(&mut self) {
        // Waiting on the host gives the same order. If that fails too, the context is dead.
        if let Err(error) = self.on.precede(&self.from).or_else(|_| self.on.synchronize()) {
            log::debug!("while ordering two streams: {error}");
        }
    }
}
