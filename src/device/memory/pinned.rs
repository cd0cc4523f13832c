//! A bounded pool of pinned host memory, which the device reads several times faster than ordinary
//! memory. Pinned pages cannot be swapped out, so too many would starve the host.

use std::ops::RangeInclusive;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::device::backend::Backend;
use crate::device::threads::CORES;
use crate::error::Result;

/// Holds a typical compressed chunk.
const INITIAL_BYTES: usize = 8 << 20;
/// Buffers have few sizes, so that they suit later requests: this, doubled any number of times.
const MIN_BYTES: usize = 256 << 10;
/// Pinning is slow, and unpinning stalls the whole device. So buffers are kept; but not the outsized
/// ones.
pub const MAX_POOLED_BYTES: usize = 64 << 20;
/// Each call to pin takes long however small it is. So a pool that has this much already pins several
/// buffers at once, and this much at most.
const SLAB_BYTES: usize = 16 << 20;
const MAX_BUFFERS_PER_SLAB: usize = 8;
/// Within the limit, an idle buffer is left for others if it is over this many times too large.
const MAX_WASTE: usize = 2;
/// Every core may be filling a chunk of wide rows, while two more are being copied.
const LIMIT_PER_CORE: usize = 96 << 20;
const MIN_LIMIT: usize = 1 << 30;

pub struct PinnedPool {
    backend: Arc<dyn Backend>,
    /// The smallest first. Of one size the latest is last, and is taken first: a core may still have it
    /// in its cache.
    idle: Mutex<Vec<Pinned>>,
    /// In use or idle.
    pinned_bytes: Arc<AtomicUsize>,
    limit: usize,
}

/// Initialised bytes, aligned to 16.
pub enum HostBuffer {
    Pinned(Pinned),
    /// Slower to copy, but no upload has to wait for another's memory.
    Pageable(Vec<u128>),
}

/// A part of a slab, which no other overlaps.
pub struct Pinned {
    slab: Arc<Slab>,
    offset: usize,
    len: usize,
}

struct Slab {
    backend: Arc<dyn Backend>,
    pinned_bytes: Arc<AtomicUsize>,
    memory: NonNull<u8>,
    len: usize,
}

// SAFETY: it owns its memory, like a `Box<[u8]>`.
unsafe impl Send for Slab {}
// SAFETY: as above.
unsafe impl Sync for Slab {}

impl PinnedPool {
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        let limit = MIN_LIMIT.max(*CORES * LIMIT_PER_CORE);
        Self { backend, idle: Mutex::default(), pinned_bytes: Arc::default(), limit }
    }

    /// For contents of unknown size.
    pub fn acquire_any(&self) -> Result<HostBuffer> {
        let largest = self.idle.lock().pop_if(|idle| idle.len >= INITIAL_BYTES);
        largest.map_or_else(|| self.acquire(INITIAL_BYTES), |idle| Ok(HostBuffer::Pinned(idle)))
    }

    /// A buffer of at least `len` bytes: pinned within the limit, and pageable beyond it.
    pub fn acquire(&self, len: usize) -> Result<HostBuffer> {
        let len = len.max(MIN_BYTES).next_power_of_two();
        let pageable = || HostBuffer::Pageable(vec![0; len.div_ceil(size_of::<u128>())]);
        let grown = |bytes: usize| bytes.checked_add(len).filter(|&sum| sum <= self.limit);
        if let Some(idle) = self.take_idle(len..=len * MAX_WASTE) {
            return Ok(HostBuffer::Pinned(idle));
        }
        if let Some(buffer) = self.pin_slab(len)? {
            return Ok(HostBuffer::Pinned(buffer));
        }
        while self.pinned_bytes.fetch_update(Relaxed, Relaxed, grown).is_err() {
            if let Some(larger) = self.take_idle(len..=usize::MAX) {
                return Ok(HostBuffer::Pinned(larger));
            }
            let too_small = (len <= self.limit).then(|| self.idle.lock().pop()).flatten();
            if too_small.is_none() {
                return Ok(pageable());
            }
        }
        Ok(self.pin_counted(len)?.map_or_else(pageable, HostBuffer::Pinned))
    }

    /// One buffer of a new slab, whose others become idle. A slab is freed only whole, so they fill no
    /// more than half of the limit.
    fn pin_slab(&self, len: usize) -> Result<Option<Pinned>> {
        let count = (SLAB_BYTES / len).min(MAX_BUFFERS_PER_SLAB);
        let grown = |bytes: usize| {
            let is_worth_it = count > 1 && (SLAB_BYTES..self.limit / 2).contains(&bytes);
            is_worth_it.then_some(bytes + count * len)
        };
        if self.pinned_bytes.fetch_update(Relaxed, Relaxed, grown).is_err() {
            return Ok(None);
        }
        let Some(Pinned { slab, .. }) = self.pin_counted(count * len)? else { return Ok(None) };
        let mut buffers = (0..count).map(|at| Pinned { slab: slab.clone(), offset: at * len, len });
        let first = buffers.next();
        buffers.for_each(|buffer| self.release(HostBuffer::Pinned(buffer)));
        Ok(first)
    }

    /// The smallest whose size is in the range.
    fn take_idle(&self, sizes: RangeInclusive<usize>) -> Option<Pinned> {
        let mut idle = self.idle.lock();
        let len = idle.iter().map(|idle| idle.len).find(|len| sizes.contains(len))?;
        let at = idle.partition_point(|idle| idle.len <= len) - 1;
        Some(idle.remove(at))
    }

    /// Pins memory even beyond the limit. `None` if the system refuses.
    pub fn pin(&self, len: usize) -> Result<Option<Pinned>> {
        self.pinned_bytes.fetch_add(len, Relaxed);
        self.pin_counted(len)
    }

    fn pin_counted(&self, len: usize) -> Result<Option<Pinned>> {
        let (backend, pinned_bytes) = (Arc::clone(&self.backend), Arc::clone(&self.pinned_bytes));
        match backend.allocate_pinned(len) {
            Ok(Some(memory)) => {
                let slab = Arc::new(Slab { backend, pinned_bytes, memory, len });
                Ok(Some(Pinned { slab, offset: 0, len }))
            }
            refused => {
                pinned_bytes.fetch_sub(len, Relaxed);
                refused.map(|_| None)
            }
        }
    }

    pub fn release(&self, buffer: HostBuffer) {
        if let HostBuffer::Pinned(pinned) = buffer
            && pinned.len <= MAX_POOLED_BYTES
        {
            let mut idle = self.idle.lock();
            let at = idle.partition_point(|other| other.len <= pinned.len);
            idle.insert(at, pinned);
        }
    }

    /// Frees the idle buffers, and returns the size of the others.
    #[cfg(feature = "testing")]
    pub fn shrink(&self) -> usize {
        self.idle.lock().clear();
        self.pinned_bytes.load(Relaxed)
    }
}

impl HostBuffer {
    pub fn bytes(&mut self) -> &mut [u8] {
        match self {
            // SAFETY: it owns `len` initialised bytes.
            Self::Pinned(pinned) => unsafe {
                std::slice::from_raw_parts_mut(pinned.start(), pinned.len)
            },
            Self::Pageable(words) => bytemuck::cast_slice_mut(words),
        }
    }
}

impl AsRef<[u8]> for HostBuffer {
    fn as_ref(&self) -> &[u8] {
        match self {
            // SAFETY: it owns `len` initialised bytes.
            Self::Pinned(pinned) => unsafe {
                std::slice::from_raw_parts(pinned.start(), pinned.len)
            },
            Self::Pageable(words) => bytemuck::cast_slice(words),
        }
    }
}

impl Pinned {
    pub fn address(&self) -> u64 {
        self.start() as u64
    }

    fn start(&self) -> *mut u8 {
        self.slab.memory.as_ptr().wrapping_add(self.offset)
    }

    pub fn len(&self) -> usize {
        self.len
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        // SAFETY: whoever lends a buffer to a stream waits for that before dropping it.
        unsafe { self.backend.free_pinned(self.memory, self.len) };
        self.pinned_bytes.fetch_sub(self.len, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::GpuOptions;

    const MIB: usize = 1 << 20;

    fn pool() -> PinnedPool {
        PinnedPool::new(Arc::clone(&GpuOptions::default().open_for_tests(0).0.backend))
    }

    fn is_pinned(buffer: &HostBuffer) -> bool {
        matches!(buffer, HostBuffer::Pinned(_))
    }

    #[test]
    fn sixteen_uploads_of_wide_rows_are_all_pinned_and_pin_only_once() {
        let pool = pool();
        let first: Vec<_> = (0..16).map(|_| pool.acquire(32 * MIB).unwrap()).collect();
        first.into_iter().for_each(|buffer| pool.release(buffer));
        let mut again: Vec<_> = (0..16).map(|_| pool.acquire_any().unwrap()).collect();
        assert!(
            again.iter_mut().all(|buffer| is_pinned(buffer) && buffer.bytes().len() == 32 * MIB)
        );
        assert_eq!(pool.pinned_bytes.load(Relaxed), 16 * 32 * MIB);
    }

    #[test]
    fn requests_of_mixed_sizes_pin_only_the_first_time() {
        let pool = pool();
        for sizes in [[100, 3 * MIB, 20 * MIB], [30 * MIB, 5, 2 * MIB], [4 * MIB, 9 * MIB, 999]] {
            let buffers = sizes.map(|size| pool.acquire(size).unwrap());
            buffers.into_iter().for_each(|buffer| pool.release(buffer));
            assert_eq!(pool.pinned_bytes.load(Relaxed), MIN_BYTES + (4 + 32) * MIB);
        }
    }

    #[test]
    fn a_busy_pool_pins_several_buffers_at_once_and_frees_them_with_the_last() {
        let pool = pool();
        let large = pool.acquire(SLAB_BYTES).unwrap();
        let mut buffers = [(); 4].map(|()| pool.acquire(SLAB_BYTES / 4).unwrap());
        assert_eq!(pool.pinned_bytes.load(Relaxed), 2 * SLAB_BYTES);
        (0..).zip(&mut buffers).for_each(|(byte, buffer)| buffer.bytes().fill(byte));
        assert!((0..).zip(&buffers).all(|(byte, it)| it.as_ref() == vec![byte; SLAB_BYTES / 4]));
        let [last, ..] = { buffers };
        drop(large);
        assert_eq!(pool.pinned_bytes.load(Relaxed), SLAB_BYTES);
        drop(last);
        assert_eq!(pool.pinned_bytes.load(Relaxed), 0);
    }

    #[test]
    fn the_buffer_that_was_released_last_is_taken_first() {
        let pool = pool();
        let mut buffers = [(); 2].map(|()| pool.acquire_any().unwrap());
        let addresses = buffers.each_mut().map(|buffer| buffer.bytes().as_ptr());
        buffers.into_iter().for_each(|buffer| pool.release(buffer));
        let mut again = [pool.acquire_any().unwrap(), pool.acquire(INITIAL_BYTES).unwrap()];
        assert_eq!(again.each_mut().map(|it| it.bytes().as_ptr()), [addresses[1], addresses[0]]);
    }

    #[test]
    fn at_the_limit_idle_buffers_are_freed_and_then_pageable_memory_is_used() {
        let pool = PinnedPool { limit: 4 * MIB, ..pool() };
        let mut buffers = [1, 1, 2, 1].map(|size| pool.acquire(size * MIB).unwrap());
        assert_eq!(buffers.each_ref().map(is_pinned), [true, true, true, false]);
        assert_eq!(buffers[3].bytes().len(), MIB);
        buffers.into_iter().for_each(|buffer| pool.release(buffer));

        let buffers = [5, 2, 2, 1].map(|size| pool.acquire(size * MIB).unwrap());
        assert_eq!(buffers.each_ref().map(is_pinned), [false, true, true, false]);
        assert_eq!((pool.pinned_bytes.load(Relaxed), pool.idle.lock().len()), (4 * MIB, 0));
        drop(buffers);
        assert_eq!(pool.pinned_bytes.load(Relaxed), 0);
    }
}
