//! Launches compiled kernels.

use std::sync::Arc;

use bytemuck::Pod;

use super::backend::{Grid, Launch, LoadedModule};
use super::compile::Wish;
use super::gpu::Gpu;
use super::stream::Stream;
use crate::error::Result;

#[derive(Clone)]
pub struct Module(Arc<dyn LoadedModule>);

impl Module {
    pub fn load(gpu: &Gpu, source: &str) -> Result<Self> {
        gpu.0.kernels.module(source).map(Self)
    }

    /// Waits for no compiler. Each call for a kernel that is not loaded adds to the `gain` that it
    /// would have brought. At 1, it is loaded from disk, or else compiled in the background.
    pub fn once_it_pays(gpu: &Gpu, source: &str, gain: f64) -> Option<Self> {
        match gpu.0.kernels.wish_for(source, gain) {
            Wish::Loaded(module) => return Some(Self(module)),
            Wish::Due if gpu.has_compiled(source) => return Self::load(gpu, source).ok(),
            Wish::Due => gpu.prepare_modules_in_background(vec![source.into()]),
            Wish::NotDue => {}
        }
        None
    }

    /// Queues `kernel` with enough threads for `items` items.
    ///
    /// # Safety
    /// `args` is the kernel's argument struct. Each address in it has the size and contents that
    /// the kernel expects, and is not freed before `stream` has run the kernel.
    pub unsafe fn launch<A: Pod>(
        &self,
        stream: &Stream,
        kernel: &'static str,
        items: usize,
        args: &A,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.launch_grid(stream, kernel, stream.gpu().properties().grid(items, 0), args) }
    }

    /// # Safety
    /// As for [`Self::launch`], and the grid is one that the kernel can work with.
    pub unsafe fn launch_grid<A: Pod>(
        &self,
        stream: &Stream,
        kernel: &str,
        grid: Grid,
        args: &A,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.launch_arguments(stream, kernel, grid, &[bytemuck::bytes_of(args)]) }
    }

    /// # Safety
    /// As for [`Self::launch_grid`], with the bytes of each of the kernel's arguments.
    pub unsafe fn launch_arguments(
        &self,
        stream: &Stream,
        kernel: &str,
        grid: Grid,
        arguments: &[&[u8]],
    ) -> Result<()> {
        if grid.blocks == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.0.launch(stream.id(), &Launch { kernel, grid, arguments }) }
    }
}
