//! Compiled kernels: from memory, else from disk, else from the compiler.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::Arc;
use std::thread;

use bytemuck::Pod;
use parking_lot::Mutex;

use super::backend::{Grid, Launch, Loaded};
use super::disk_cache::DiskCache;
use super::{Gpu, Stream};
use crate::{Error, Result};

/// The kernels of one source text.
#[derive(Clone)]
pub struct Module(Arc<dyn Loaded>);

impl Module {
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
        unsafe { self.launch_with_shared(stream, kernel, items, 0, args) }
    }

    /// # Safety
    /// As for [`Self::launch`], and the kernel uses at most `shared_bytes` of shared memory.
    pub unsafe fn launch_with_shared<A: Pod>(
        &self,
        stream: &Stream,
        kernel: &'static str,
        items: usize,
        shared_bytes: usize,
        args: &A,
    ) -> Result<()> {
        let shape = stream.gpu().shape();
        let blocks = items.div_ceil(shape.block_threads).min(shape.max_blocks);
        let grid = Grid { blocks, block_threads: shape.block_threads, shared_bytes };
        // SAFETY: the caller's promise.
        unsafe { self.launch_grid(stream, kernel, grid, args) }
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

/// Locked while its source compiles, so that each is compiled once.
type Entry = Arc<Mutex<Option<Module>>>;

pub(super) struct Modules {
    loaded: Mutex<HashMap<String, Entry>>,
    disk: Option<DiskCache>,
}

impl Modules {
    pub fn new(disk: Option<DiskCache>) -> Self {
        Self { loaded: Mutex::default(), disk }
    }

    /// False while it compiles, too.
    fn is_loaded(&self, source: &str) -> bool {
        let loaded = self.loaded.lock();
        loaded
            .get(source)
            .is_some_and(|entry| entry.try_lock().is_some_and(|module| module.is_some()))
    }

    fn entry(&self, source: &str) -> Entry {
        Arc::clone(self.loaded.lock().entry(source.to_owned()).or_default())
    }
}

impl Gpu {
    pub(crate) fn module(&self, source: &str) -> Result<Module> {
        let entry = self.0.modules.entry(source);
        let mut entry = entry.lock();
        if let Some(module) = &*entry {
            return Ok(module.clone());
        }
        // SAFETY: the image is the compiler's output for this backend, checksummed if from disk.
        let loaded = unsafe { self.0.backend.load(&self.image(source)?) }?;
        Ok(entry.insert(Module(loaded.into())).clone())
    }

    /// Makes [`Self::module`] quick for each of `sources`, compiling them side by side.
    pub(crate) fn prepare_modules(&self, sources: &[String]) -> Result<()> {
        let is_missing = |source: &&String| !self.0.modules.is_loaded(source);
        let mut missing: Vec<_> = sources.iter().filter(is_missing).collect();
        missing.sort_unstable();
        missing.dedup();
        if missing.is_empty() {
            return Ok(());
        }
        let workers = thread::available_parallelism().map_or(1, NonZero::get).min(missing.len());
        let queue = Mutex::new(missing);
        let next = || queue.lock().pop();
        let work = || std::iter::from_fn(next).try_for_each(|source| self.module(source).map(drop));
        thread::scope(|scope| {
            let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
            let panicked = |_| Error::Compile("the compiler's thread panicked".into());
            workers.into_iter().try_for_each(|worker| worker.join().map_err(panicked)?)
        })
    }

    fn image(&self, source: &str) -> Result<Vec<u8>> {
        let disk = self.0.modules.disk.as_ref();
        if let Some(image) = disk.and_then(|disk| disk.read(source)) {
            return Ok(image);
        }
        log::debug!("compiling\n{source}");
        let image = self.0.backend.compile(source)?;
        if let Some(Err(error)) = disk.map(|disk| disk.write(source, &image)) {
            log::info!("a compiled kernel was not cached: {error}");
        }
        Ok(image)
    }
}
