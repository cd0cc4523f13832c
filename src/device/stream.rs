//! An ordered queue of device work.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use cudarc::driver::CudaStream;
use parking_lot::Mutex;

use super::backend::{Backend, Priority, StreamId};
use super::gpu::Gpu;
use super::memory::{AdmissionPermit, HostOverflow, Pinned};
use crate::error::{Error, Result};

/// Clones share one stream. The last one returns it to the device's pool.
#[derive(Clone)]
pub struct Stream(Arc<Inner>);

struct Inner {
    gpu: Gpu,
    id: StreamId,
    /// Set if the stream is a caller's, and not from the pool.
    owner: Option<Arc<CudaStream>>,
    permit: Option<AdmissionPermit>,
    working_memory: usize,
    peak_memory: AtomicUsize,
    overflow: HostOverflow,
    /// What copies that no one has waited for may still read.
    being_copied: Mutex<Vec<Vec<u8>>>,
}

pub(super) enum Allocation {
    Device(u64),
    Host(Box<Pinned>),
}

impl Stream {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Self::open(gpu, None, None)
    }

    /// Waits until the query is admitted. `waited` is told of each wait, and cancels by failing.
    ///
    /// When memory is short, this stream's allocations wait for other queries, and then overflow
    /// to the host.
    pub fn for_query<E: From<Error>>(
        gpu: &Gpu,
        query: usize,
        planned_bytes: usize,
        waited: impl FnMut(Duration) -> Result<(), E>,
    ) -> Result<Self, E> {
        Ok(Self::open(gpu, None, Some(gpu.0.budget.admit(query, planned_bytes, waited)?))?)
    }

    /// Works on the caller's stream.
    pub fn adopt(gpu: &Gpu, stream: &Arc<CudaStream>) -> Result<Self> {
        Self::open(gpu, Some(Arc::clone(stream)), None)
    }

    fn open(
        gpu: &Gpu,
        owner: Option<Arc<CudaStream>>,
        permit: Option<AdmissionPermit>,
    ) -> Result<Self> {
        let id = if let Some(stream) = &owner {
            gpu.0.backend.identify_stream(stream)?
        } else {
            let priority = priority_of(permit.as_ref());
            let idle = gpu.0.idle_streams.lock()[priority as usize].pop();
            idle.map_or_else(|| gpu.0.backend.create_stream(priority), Ok)?
        };
        let (gpu, working_memory) = (gpu.clone(), gpu.budget().working_memory());
        let (peak_memory, overflow, being_copied) = Default::default();
        Ok(Self(Arc::new(Inner {
            gpu,
            id,
            owner,
            permit,
            working_memory,
            peak_memory,
            overflow,
            being_copied,
        })))
    }

    /// The most for one launch, or for one batch of spilled rows. It never changes.
    pub fn working_memory(&self) -> usize {
        self.0.working_memory
    }

    pub fn overflowed_bytes(&self) -> usize {
        self.0.overflow.total_bytes()
    }

    /// The most that the whole device has had in use at this stream's allocations since the last
    /// call, or what it has now.
    pub fn take_peak_memory(&self) -> usize {
        self.0.peak_memory.swap(0, Relaxed).max(self.gpu().budget().in_use())
    }

    /// Runs a wait for the host. If it lasts, queued queries are admitted anyway.
    pub fn block_on_host<T>(&self, wait: impl FnOnce() -> T) -> T {
        match &self.0.permit {
            Some(permit) => permit.block_on_host(wait),
            None => wait(),
        }
    }

    pub(super) fn allocate(&self, bytes: usize) -> Result<Allocation> {
        // Kernels may read the whole word that a buffer's last byte is in.
        let words = bytes.checked_next_multiple_of(size_of::<u64>()).unwrap_or(bytes);
        let (budget, allocate) =
            (self.gpu().budget(), || self.backend().allocate(self.id(), words));
        let address = match &self.0.permit {
            Some(permit) => permit.allocate(bytes, &allocate),
            None => budget.allocate(bytes, &allocate),
        };
        self.0.peak_memory.fetch_max(budget.in_use(), Relaxed);
        match address {
            Err(full @ Error::OutOfMemory { .. }) if self.0.permit.is_some() => {
                let pinned = self.0.overflow.allocate(&self.gpu().0.pinned, budget, words)?;
                Ok(Allocation::Host(pinned.ok_or(full)?.into()))
            }
            address => address.map(Allocation::Device),
        }
    }

    /// # Safety
    /// `memory` came from `allocate(bytes)`, and only work already on this stream still uses it.
    pub(super) unsafe fn free(&self, memory: Allocation, bytes: usize) {
        match memory {
            Allocation::Host(pinned) => {
                self.0.overflow.free(self.gpu().budget(), *pinned, || self.synchronize_or_log())
            }
            Allocation::Device(address) => {
                // SAFETY: the caller's promise.
                unsafe { self.backend().free(self.id(), address) };
                self.gpu().budget().free(bytes);
            }
        }
    }

    pub fn gpu(&self) -> &Gpu {
        &self.0.gpu
    }

    pub fn synchronize(&self) -> Result<()> {
        let _copied = mem::take(&mut *self.0.being_copied.lock());
        self.backend().synchronize(self.id())
    }

    /// Keeps them until the stream has next been waited for.
    pub(super) fn keep(&self, bytes: Vec<u8>) {
        self.0.being_copied.lock().push(bytes);
    }

    /// For a long wait, during which other threads have work for the core.
    pub fn sleep_until_idle(&self) -> Result<()> {
        self.backend().sleep_until_idle(self.id())
    }

    /// Waits for its work, where there is no one to return an error to.
    pub fn synchronize_or_log(&self) {
        self.synchronize()
            .unwrap_or_else(|error| log::debug!("while waiting for a stream: {error}"));
    }

    /// Until the result is dropped, work on this stream is ordered as if it were on `other`.
    pub fn order_with(&self, other: &Stream) -> Result<StreamOrderGuard> {
        other.precede(self)?;
        Ok(StreamOrderGuard { stream: self.clone(), other: other.clone() })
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

/// A query waits for each of its short kernels, which must not queue behind those that decode ahead.
fn priority_of(permit: Option<&AdmissionPermit>) -> Priority {
    if permit.is_some() { Priority::High } else { Priority::Normal }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if self.overflow.total_bytes() > 0 || !self.being_copied.get_mut().is_empty() {
            self.gpu.0.backend.synchronize(self.id).ok();
        }
        if self.owner.is_none() {
            self.gpu.0.idle_streams.lock()[priority_of(self.permit.as_ref()) as usize]
                .push(self.id);
        }
    }
}

#[must_use]
pub struct StreamOrderGuard {
    stream: Stream,
    other: Stream,
}

impl Drop for StreamOrderGuard {
    fn drop(&mut self) {
        // Waiting on the host gives the same order. If that fails too, the context is dead.
        if let Err(error) = self.stream.precede(&self.other).or_else(|_| self.stream.synchronize())
        {
            log::debug!("while ordering two streams: {error}");
        }
    }
}
