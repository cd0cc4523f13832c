//! Pinned host memory, which the device reads several times faster than ordinary memory.

use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;

use super::Gpu;
use super::backend::Backend;
use crate::Result;

/// Holds a typical narrowed chunk.
const FIRST_BLOCK_BYTES: usize = 8 << 20;
/// Pinning is slow, so blocks are kept; but not the outsized ones, and not without end.
const LARGEST_POOLED_BYTES: usize = 64 << 20;
const MOST_POOLED_BLOCKS: usize = 64;
/// Suits every value that a kernel reads.
const ALIGNMENT: usize = 16;

#[derive(Default)]
pub(super) struct PinnedPool(Mutex<Vec<Block>>);

struct Block {
    backend: Arc<dyn Backend>,
    memory: NonNull<u8>,
    len: usize,
}

// SAFETY: a block owns its memory, like a `Box<[u8]>`.
unsafe impl Send for Block {}

impl Block {
    fn new(gpu: &Gpu, len: usize) -> Result<Self> {
        let backend = Arc::clone(&gpu.0.backend);
        Ok(Self { memory: backend.allocate_pinned(len)?, backend, len })
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the block owns `len` initialised bytes.
        unsafe { std::slice::from_raw_parts_mut(self.memory.as_ptr(), self.len) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: copies borrow the block until they are done.
        unsafe { self.backend.free_pinned(self.memory, self.len) };
    }
}

/// A growable byte vector in pooled pinned memory.
pub struct Staging {
    gpu: Gpu,
    /// `None` only while dropping.
    block: Option<Block>,
    len: usize,
}

impl Staging {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let pooled = gpu.0.pinned.0.lock().pop();
        let block = pooled.map_or_else(|| Block::new(gpu, FIRST_BLOCK_BYTES), Ok)?;
        Ok(Self { gpu: gpu.clone(), block: Some(block), len: 0 })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Adds aligned room for `count` values, with stale contents, and returns its position.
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
        let bytes = self.block.as_mut().map_or(&mut [][..], Block::bytes);
        bytemuck::cast_slice_mut(&mut bytes[position..position + count * size_of::<T>()])
    }

    fn grow_to(&mut self, len: usize) -> Result<()> {
        if self.block.as_ref().is_none_or(|block| block.len < len) {
            let mut larger = Block::new(&self.gpu, len.next_power_of_two())?;
            larger.bytes()[..self.len].copy_from_slice(self.slice(0, self.len));
            self.block = Some(larger);
        }
        self.len = len;
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let mut pool = self.gpu.0.pinned.0.lock();
        if pool.len() < MOST_POOLED_BLOCKS {
            pool.extend(self.block.take_if(|block| block.len <= LARGEST_POOLED_BYTES));
        }
    }
}
