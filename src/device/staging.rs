//! The host's side of an upload or a download.

use std::mem;
use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow::buffer::Buffer;
use bytemuck::Pod;
use parking_lot::Mutex;

use super::gpu::Gpu;
use super::memory::HostBuffer;
use crate::error::{Error, Result};

/// Suits every value that a kernel reads.
const ALIGNMENT: usize = 16;

/// A growable byte vector, in pinned memory while the pool has any.
pub struct Staging {
    gpu: Gpu,
    memory: HostBuffer,
    len: usize,
    limit: usize,
}

impl Staging {
    /// It has room for a typical chunk, or more.
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let mut staging = Self::empty(gpu);
        staging.memory = gpu.0.pinned.acquire_any()?;
        Ok(staging)
    }

    /// It takes no more memory than it needs.
    pub fn empty(gpu: &Gpu) -> Self {
        let memory = HostBuffer::Pageable(Vec::new());
        Self { gpu: gpu.clone(), memory, len: 0, limit: usize::MAX }
    }

    /// Makes room for this many bytes in all.
    pub fn ensure_capacity(&mut self, bytes: usize) -> Result<()> {
        if self.memory.bytes().len() < bytes {
            let mut larger = self.gpu.0.pinned.acquire(bytes)?;
            larger.bytes()[..self.len].copy_from_slice(self.slice(0, self.len));
            self.gpu.0.pinned.release(mem::replace(&mut self.memory, larger));
        }
        Ok(())
    }

    pub fn with_limit(mut self, bytes: usize) -> Self {
        self.limit = bytes;
        self
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Adds `count` aligned values with stale contents, and returns their position.
    pub fn reserve<T: Pod>(&mut self, count: usize) -> Result<usize> {
        let position = self.len.next_multiple_of(ALIGNMENT);
        self.grow_to(position + count * size_of::<T>())?;
        Ok(position)
    }

    /// Adds `values`, aligned, and returns their position.
    pub fn append<T: Pod>(&mut self, values: &[T]) -> Result<usize> {
        let position = self.reserve::<T>(values.len())?;
        self.slice(position, values.len()).copy_from_slice(values);
        Ok(position)
    }

    /// Adds `count` stale bytes with no gap before them.
    pub fn extend(&mut self, count: usize) -> Result<&mut [u8]> {
        let position = self.len;
        self.grow_to(position + count)?;
        Ok(self.slice(position, count))
    }

    pub fn slice<T: Pod>(&mut self, position: usize, count: usize) -> &mut [T] {
        bytemuck::cast_slice_mut(
            &mut self.memory.bytes()[position..position + count * size_of::<T>()],
        )
    }

    /// The memory goes back to its pool with the buffer's last slice.
    pub fn into_arrow(mut self) -> Buffer {
        let (start, len) = (NonNull::from(self.memory.bytes()).cast(), self.len);
        let owner = Arc::new(AssertUnwindSafe(Mutex::new(self)));
        // SAFETY: the bytes do not move with their owner, and nothing can reach it to change them.
        unsafe { Buffer::from_custom_allocation(start, len, owner) }
    }

    fn grow_to(&mut self, len: usize) -> Result<()> {
        if len > self.limit {
            let (requested, in_use, budget) = (len - self.len, self.len, self.limit);
            return Err(Error::OutOfMemory { requested, in_use, budget, progress: None });
        }
        self.ensure_capacity(len)?;
        self.len = len;
        Ok(())
    }
}

impl AsRef<[u8]> for Staging {
    fn as_ref(&self) -> &[u8] {
        &self.memory.as_ref()[..self.len]
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.gpu.0.pinned.release(mem::replace(&mut self.memory, HostBuffer::Pageable(Vec::new())));
    }
}
