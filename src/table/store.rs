//! The arrays that hold wide keys and values.

use crate::device::{Buffer, Module, Stream};
use crate::error::{Error, Result};

/// One thread compares or copies a whole item.
const MAX_ITEM_BYTES: usize = 1024;

/// The kernels for items of this type's size.
pub(super) fn kernels_for<T>(stream: &Stream) -> Result<Module> {
    let (bytes, max) = (size_of::<T>(), MAX_ITEM_BYTES);
    if !(1..=max).contains(&bytes) {
        let message = format!("a wide key or value takes 1 to {max} bytes, not {bytes}");
        return Err(Error::InvalidInput(message));
    }
    let word = align_of::<T>().min(8);
    let source = format!(
        "#include \"dfcuda/bulk/wide_item.cuh\"\n\
         namespace dfcuda {{ using Item = Wide<Unsigned<{word}>, {}>; }}\n\
         #include \"dfcuda/bulk/wide.cuh\"\n",
        bytes / word
    );
    Module::load(stream.gpu(), &source)
}

/// An array on the device with an item for each index.
pub(super) struct Store {
    pub memory: Buffer,
    pub item_bytes: usize,
}

impl Store {
    pub fn new(stream: &Stream, item_bytes: usize, capacity: usize) -> Result<Self> {
        Ok(Self { memory: Buffer::new(stream, capacity * item_bytes)?, item_bytes })
    }

    pub fn capacity(&self) -> usize {
        self.memory.len() / self.item_bytes
    }

    /// Grows to hold `capacity` items, and keeps the first `len`.
    pub fn reserve(&mut self, capacity: usize, len: usize) -> Result<()> {
        if capacity <= self.capacity() {
            return Ok(());
        }
        self.memory.resize(capacity * self.item_bytes, len * self.item_bytes)
    }
}
