//! Compiled kernels: from memory, else from disk, else from the compiler.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

use super::Module;
use super::backend::Backend;
use super::disk_cache::DiskCache;
use crate::{Error, Result};

/// Locked while its source compiles, so that each is compiled once.
type Entry = Arc<Mutex<Option<Module>>>;

pub(super) struct KernelCache {
    loaded: Mutex<HashMap<String, Entry>>,
    disk: Option<DiskCache>,
    backend: Arc<dyn Backend>,
}

impl KernelCache {
    pub fn new(backend: Arc<dyn Backend>, disk: Option<DiskCache>) -> Self {
        Self { loaded: Mutex::default(), disk, backend }
    }

    pub fn module(&self, source: &str) -> Result<Module> {
        let entry = Arc::clone(self.loaded.lock().entry(source.to_owned()).or_default());
        let mut entry = entry.lock();
        if let Some(module) = &*entry {
            return Ok(module.clone());
        }
        // SAFETY: the image is the compiler's output for this backend, checksummed if from disk.
        let loaded = unsafe { self.backend.load(&self.image(source)?) }?;
        Ok(entry.insert(Module(loaded.into())).clone())
    }

    /// Loads each of `sources`, on at most this many threads.
    pub fn prepare(&self, sources: &[String], threads: usize) -> Result<()> {
        let mut missing: Vec<_> = sources.iter().filter(|source| !self.is_loaded(source)).collect();
        missing.sort_unstable();
        missing.dedup();
        let workers = threads.min(missing.len());
        let queue = Mutex::new(missing);
        let next = || queue.lock().pop();
        let work = || std::iter::from_fn(next).try_for_each(|source| self.module(source).map(drop));
        thread::scope(|scope| {
            let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
            let panicked = |_| Error::Compile("the compiler's thread panicked".into());
            workers.into_iter().try_for_each(|worker| worker.join().map_err(panicked)?)
        })
    }

    pub fn is_compiled(&self, source: &str) -> bool {
        self.is_loaded(source) || self.disk.as_ref().is_some_and(|disk| disk.has(source))
    }

    /// False while it compiles, too.
    fn is_loaded(&self, source: &str) -> bool {
        let loaded = self.loaded.lock();
        loaded
            .get(source)
            .is_some_and(|entry| entry.try_lock().is_some_and(|module| module.is_some()))
    }

    fn image(&self, source: &str) -> Result<Vec<u8>> {
        let disk = self.disk.as_ref();
        if let Some(image) = disk.and_then(|disk| disk.read(source)) {
            return Ok(image);
        }
        log::debug!("compiling\n{source}");
        let image = self.backend.compile(source)?;
        if let Some(Err(error)) = disk.map(|disk| disk.write(source, &image)) {
            log::info!("a compiled kernel was not cached: {error}");
        }
        Ok(image)
    }
}
