//! Where wide keys and values lie.

use std::marker::PhantomData;

use bytemuck::Pod;

use crate::device::{Buffer, Module, Stream};
use crate::{Error, Result};

/// An array of items of any size on the device, and the kernels for that size.
pub(super) struct Store<T> {
    pub kernels: Module,
    pub memory: Buffer,
    item: PhantomData<T>,
}

impl<T: Pod> Store<T> {
    /// One thread compares or copies a whole item.
    const MOST_BYTES: usize = 1024;

    pub fn new(stream: &Stream) -> Result<Self> {
        let (bytes, most) = (size_of::<T>(), Self::MOST_BYTES);
        if !(1..=most).contains(&bytes) {
            let message = format!("a wide key or value takes 1 to {most} bytes, not {bytes}");
            return Err(Error::InvalidInput(message));
        }
        let word = align_of::<T>().min(8);
        let kernels = stream.gpu().module(&format!(
            "#include \"dfcuda/bulk/wide_item.cuh\"\n\
             namespace dfcuda {{ using Item = Wide<Unsigned<{word}>, {}>; }}\n\
             #include \"dfcuda/bulk/wide.cuh\"\n",
            bytes / word
        ))?;
        Ok(Self { kernels, memory: Buffer::new(stream, 0)?, item: PhantomData })
    }

    /// Makes room for `count` items, and keeps the first `len`.
    pub fn reserve(&mut self, count: usize, len: usize) -> Result<()> {
        if count * size_of::<T>() <= self.memory.len() {
            return Ok(());
        }
        self.memory.resize(count.max(2 * len) * size_of::<T>(), len * size_of::<T>())
    }
}
