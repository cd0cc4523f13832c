//! Owned device memory, counted against the device's limit.

use std::ops::Range;

use bytemuck::{Pod, cast_slice};

use super::stream::{Allocation, Stream};
use crate::error::Result;

/// To copy this much on the host takes less time than a wait for the device.
const MAX_KEPT_BYTES: usize = 64 << 10;

/// Allocated, copied and freed in the order of one stream, so it may be dropped while kernels on
/// that stream still use it.
pub struct Buffer {
    stream: Stream,
    /// `None` if it is empty.
    memory: Option<Allocation>,
    len: usize,
}

impl Buffer {
    pub fn of<T>(stream: &Stream, count: usize) -> Result<Self> {
        Self::new(stream, count.saturating_mul(size_of::<T>()))
    }

    pub fn zeroed<T>(stream: &Stream) -> Result<Self> {
        Self::filled(stream, size_of::<T>(), 0)
    }

    /// Its contents are undefined. An empty buffer has the null address.
    pub fn new(stream: &Stream, len: usize) -> Result<Self> {
        let memory = (len > 0).then(|| stream.allocate(len)).transpose()?;
        Ok(Self { stream: stream.clone(), memory, len })
    }

    pub fn filled(stream: &Stream, len: usize, byte: u8) -> Result<Self> {
        let mut buffer = Self::new(stream, len)?;
        buffer.fill(byte)?;
        Ok(buffer)
    }

    pub fn from_slice<T: Pod>(stream: &Stream, values: &[T]) -> Result<Self> {
        let mut buffer = Self::new(stream, size_of_val(values))?;
        buffer.write(values)?;
        Ok(buffer)
    }

    /// As [`Self::queue_write`].
    pub fn queued<T: Pod>(stream: &Stream, values: &[T]) -> Result<Self> {
        let mut buffer = Self::new(stream, size_of_val(values))?;
        buffer.queue_write(values)?;
        Ok(buffer)
    }

    pub fn address(&self) -> u64 {
        match &self.memory {
            Some(Allocation::Device(address)) => *address,
            Some(Allocation::Host(pinned)) => pinned.address(),
            None => 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn fill(&mut self, byte: u8) -> Result<()> {
        self.fill_range(0..self.len, byte)
    }

    pub fn fill_range(&mut self, range: Range<usize>, byte: u8) -> Result<()> {
        assert!(range.end <= self.len);
        if range.is_empty() {
            return Ok(());
        }
        let start = self.address() + range.start as u64;
        // SAFETY: the range is in this buffer, which is freed on the same stream.
        unsafe { self.stream.backend().fill(self.stream.id(), start, byte, range.len()) }
    }

    /// Overwrites the start of the buffer, and waits if there is anything to write.
    pub fn write<T: Pod>(&mut self, values: &[T]) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        // SAFETY: `values` is borrowed until the wait ends.
        unsafe { self.start_write(0, values) }?;
        self.stream.synchronize()
    }

    /// The same, for values that only later work on its stream reads. It does not wait for a few.
    pub fn queue_write<T: Pod>(&mut self, values: &[T]) -> Result<()> {
        if !(1..=MAX_KEPT_BYTES).contains(&size_of_val(values)) {
            return self.write(values);
        }
        let bytes = cast_slice::<T, u8>(values).to_vec();
        // SAFETY: the stream keeps them for that long.
        let started = unsafe { self.start_write(0, &bytes) };
        self.stream.keep(bytes);
        started
    }

    /// # Safety
    /// `values` stay as they are until the stream has been waited for.
    pub unsafe fn start_write<T: Pod>(&mut self, offset: usize, values: &[T]) -> Result<()> {
        assert!(offset + size_of_val(values) <= self.len);
        let to = self.address() + offset as u64;
        // SAFETY: the caller's promise.
        unsafe { self.copy(to, values.as_ptr() as u64, size_of_val(values)) }
    }

    /// Waits for earlier work on the stream, and reads the start of the buffer.
    pub fn read_into<T: Pod>(&self, values: &mut [T]) -> Result<()> {
        self.read_at(0, values)
    }

    pub fn read_at<T: Pod>(&self, offset: usize, values: &mut [T]) -> Result<()> {
        // SAFETY: `values` is borrowed until the wait ends.
        unsafe { self.start_read(offset, values) }?;
        self.stream.synchronize()
    }

    /// # Safety
    /// `values` are left alone until the stream has been waited for.
    pub unsafe fn start_read<T: Pod>(&self, offset: usize, values: &mut [T]) -> Result<()> {
        assert!(offset + size_of_val(values) <= self.len);
        let from = self.address() + offset as u64;
        // SAFETY: the caller's promise, and any bytes are a valid `T`.
        unsafe { self.copy(values.as_mut_ptr() as u64, from, size_of_val(values)) }
    }

    pub fn read<T: Pod>(&self, count: usize) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); count];
        self.read_into(&mut values)?;
        Ok(values)
    }

    pub fn read_one<T: Pod>(&self) -> Result<T> {
        Ok(self.read(1)?[0])
    }

    pub fn read_last<T: Pod>(&self) -> Result<T> {
        let mut value = T::zeroed();
        self.read_at(self.len - size_of::<T>(), std::slice::from_mut(&mut value))?;
        Ok(value)
    }

    /// # Safety
    /// `address` is device memory of at least `bytes` bytes, on this stream.
    pub unsafe fn copy_to(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy(address, self.address(), bytes) }
    }

    /// Moves to an allocation of `len` bytes, keeping the first `kept`.
    pub fn resize(&mut self, len: usize, kept: usize) -> Result<()> {
        assert!(kept <= len);
        let resized = Self::new(&self.stream, len)?;
        // SAFETY: both buffers hold `kept` bytes, and are freed on the stream that copies.
        unsafe { self.copy(resized.address(), self.address(), kept) }?;
        *self = resized;
        Ok(())
    }

    /// Hands the buffer to another stream. Nothing on its present stream may still be using it.
    pub fn move_to(&mut self, stream: &Stream) {
        self.stream = stream.clone();
    }

    /// # Safety
    /// One address is this buffer's. The other has `bytes` bytes until the copy has run.
    unsafe fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<()> {
        assert!(bytes <= self.len);
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the assertion covers this buffer's side, and the caller the other.
        unsafe { self.stream.backend().copy(self.stream.id(), to, from, bytes) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(memory) = self.memory.take() {
            // SAFETY: the memory is this buffer's own, and is used only on its stream.
            unsafe { self.stream.free(memory, self.len) };
        }
    }
}
