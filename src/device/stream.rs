//! An ordered queue of device work.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use cudarc::driver::CudaStream;

use super::Gpu;
use super::backend::{Backend, StreamId};
use super::budget::Seat;
use super::overflow::Overflow;
use super::pinned::Pinned;
use crate::{Error, Result};

/// Clones name the same queue. The last one returns it to the device's pool.
#[derive(Clone)]
pub struct Stream(Arc<Lease>);

struct Lease {
    gpu: Gpu,
    id: StreamId,
    /// Set if the stream is a caller's, and not from the pool.
    owner: Option<Arc<CudaStream>>,
    seat: Option<Seat>,
    batch_bytes: usize,
    peak_memory: AtomicUsize,
    overflow: Overflow,
}

/// Where a buffer's bytes are.
pub(super) enum Memory {
    Device(u64),
    Host(Box<Pinned>),
}

impl Stream {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Self::from_pool(gpu, None)
    }

    /// Waits its turn for the memory that a query needs, telling `waited`, whose error ends that.
    /// Allocations that find no room then wait for other queries, or overflow to the host.
    pub fn for_query<E: From<Error>>(
        gpu: &Gpu,
        query: usize,
        claim: usize,
        waited: impl FnMut(Duration) -> Result<(), E>,
    ) -> Result<Self, E> {
        Ok(Self::from_pool(gpu, Some(gpu.0.budget.seat(query, claim, waited)?))?)
    }

    fn from_pool(gpu: &Gpu, seat: Option<Seat>) -> Result<Self> {
        let idle = gpu.0.idle_streams.lock().pop();
        let id = idle.map_or_else(|| gpu.0.backend.create_stream(), Ok)?;
        Ok(Self::lease(gpu, id, None, seat))
    }

    pub fn adopt(gpu: &Gpu, stream: &Arc<CudaStream>) -> Result<Self> {
        Ok(Self::lease(gpu, gpu.0.backend.identify_stream(stream)?, Some(Arc::clone(stream)), None))
    }

    fn lease(gpu: &Gpu, id: StreamId, owner: Option<Arc<CudaStream>>, seat: Option<Seat>) -> Self {
        let (gpu, batch_bytes) = (gpu.clone(), gpu.budget().batch_bytes());
        let (peak_memory, overflow) = Default::default();
        Self(Arc::new(Lease { gpu, id, owner, seat, batch_bytes, peak_memory, overflow }))
    }

    /// The most for one block, or for one launch. It never changes.
    pub fn batch_bytes(&self) -> usize {
        self.0.batch_bytes
    }

    /// Of all its buffers so far that were on the host, for lack of room.
    pub fn overflowed_bytes(&self) -> usize {
        self.0.overflow.total_bytes()
    }

    /// The most that the whole device has had in use at this stream's allocations since the last
    /// call, or what it has now.
    pub fn take_peak_memory(&self) -> usize {
        self.0.peak_memory.swap(0, Relaxed).max(self.gpu().budget().in_use())
    }

    /// Waits for the host, during which queries that wait their turn may start.
    pub fn idle<T>(&self, wait: impl FnOnce() -> T) -> T {
        match &self.0.seat {
            Some(seat) => seat.idle(wait),
            None => wait(),
        }
    }

    pub(super) fn allocate(&self, bytes: usize) -> Result<Memory> {
        // Kernels may read the whole word that a buffer's last byte is in.
        let words = bytes.checked_next_multiple_of(size_of::<u64>()).unwrap_or(bytes);
        let budget = self.gpu().budget();
        let allocate = || budget.take(bytes, || self.backend().allocate(self.id(), words));
        let address = self.0.seat.as_ref().map_or_else(allocate, |seat| seat.insist(allocate));
        self.0.peak_memory.fetch_max(budget.in_use(), Relaxed);
        match address {
            Err(full @ Error::OutOfMemory { .. }) if self.0.seat.is_some() => {
                Ok(Memory::Host(self.0.overflow.take(self, words)?.ok_or(full)?.into()))
            }
            address => address.map(Memory::Device),
        }
    }

    /// # Safety
    /// `memory` came from `allocate(bytes)`, and only work already on this stream still uses it.
    pub(super) unsafe fn free(&self, memory: Memory, bytes: usize) {
        match memory {
            Memory::Host(block) => self.0.overflow.give_back(self, *block),
            Memory::Device(address) => {
                // SAFETY: the caller's promise.
                unsafe { self.backend().free(self.id(), address) };
                self.gpu().budget().give_back(bytes);
            }
        }
    }

    pub fn gpu(&self) -> &Gpu {
        &self.0.gpu
    }

    pub fn synchronize(&self) -> Result<()> {
        self.backend().synchronize(self.id())
    }

    /// Waits for its work, where there is no one to return an error to.
    pub fn synchronize_or_log(&self) {
        self.0.synchronize_or_log();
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

impl Lease {
    fn synchronize_or_log(&self) {
        if let Err(error) = self.gpu.0.backend.synchronize(self.id) {
            log::debug!("while waiting for a stream: {error}");
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.overflow.total_bytes() > 0 {
            self.synchronize_or_log();
        }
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
