//! Compiled kernels: from memory, else from disk, else from the compiler.

use std::collections::HashMap;
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::compiler::{Compiler, HEADERS};
use super::disk_cache::DiskCache;
use crate::device::backend::{Backend, LoadedModule};
use crate::error::Result;

/// A loaded kernel takes host and device memory.
const MAX_LOADED: usize = 2048;

#[derive(Default)]
struct Entry {
    module: OnceLock<Arc<dyn LoadedModule>>,
    /// So that each source is compiled once.
    compiling: Mutex<()>,
    /// What it would have gained so far, had it been loaded.
    gain: Mutex<f64>,
}

pub enum Wish {
    Loaded(Arc<dyn LoadedModule>),
    Due,
    NotDue,
}

pub type LoadTimes<'s> = HashMap<&'s str, Duration>;

pub struct KernelCache {
    /// By source, each with the time of its last use. The interpreter's source is long to hash.
    entries: Mutex<HashMap<String, (Arc<Entry>, Instant), foldhash::fast::RandomState>>,
    max_loaded: usize,
    pub disk: Option<DiskCache>,
    backend: Arc<dyn Backend>,
    pub compiler: Arc<dyn Compiler>,
}

impl KernelCache {
    pub fn new(
        backend: Arc<dyn Backend>,
        compiler: Arc<dyn Compiler>,
        dir: Option<PathBuf>,
    ) -> Self {
        let disk = dir.map(|dir| DiskCache::new(dir, &compiler.identity()));
        Self { entries: Mutex::default(), max_loaded: MAX_LOADED, disk, backend, compiler }
    }

    pub fn module(&self, source: &str) -> Result<Arc<dyn LoadedModule>> {
        let entry = self.entry(source);
        let _compiling = entry.compiling.lock();
        if let Some(module) = entry.module.get() {
            return Ok(module.clone());
        }
        // SAFETY: the image is the compiler's output for this backend, checksummed if from disk.
        let loaded = unsafe { self.backend.load(&self.image(source)?) }?;
        Ok(entry.module.get_or_init(|| loaded.into()).clone())
    }

    /// Loads each of `sources`, on at most this many threads. Returns the time of each that was
    /// not loaded yet.
    pub fn prepare<'s>(&self, sources: &'s [String], threads: usize) -> Result<LoadTimes<'s>> {
        let mut missing: Vec<_> = sources.iter().filter(|source| !self.is_loaded(source)).collect();
        // The longest are popped first, so that the threads end together.
        missing.sort_by_cached_key(|&source| (bytes_with_headers(source), source));
        missing.dedup();
        let workers = threads.min(missing.len());
        let (queue, times) = (Mutex::new(missing), Mutex::new(LoadTimes::new()));
        let load = |source: &'s String| -> Result<()> {
            let start = Instant::now();
            self.module(source)?;
            times.lock().insert(source, start.elapsed());
            Ok(())
        };
        let work =
            || -> Result<()> { std::iter::from_fn(|| queue.lock().pop()).try_for_each(load) };
        // A compilation takes seconds, so it would starve the short jobs on the thread pool.
        thread::scope(|scope| {
            let others: Vec<_> = (1..workers).map(|_| scope.spawn(work)).collect();
            let mut results = others.into_iter().map(|other| other.join());
            work().and(results.try_for_each(|result| result.unwrap_or_else(|p| resume_unwind(p))))
        })?;
        Ok(times.into_inner())
    }

    /// It is due when its gain reaches 1, and again each time that has doubled: the compiler may have
    /// been too busy, or have failed.
    pub fn wish_for(&self, source: &str, gain: f64) -> Wish {
        let entry = self.entry(source);
        let mut total = entry.gain.lock();
        let doublings = [*total, *total + gain].map(|gain| (gain as u64).checked_ilog2());
        *total += gain;
        let otherwise = if doublings[0] < doublings[1] { Wish::Due } else { Wish::NotDue };
        entry.module.get().cloned().map_or(otherwise, Wish::Loaded)
    }

    pub fn is_compiled(&self, source: &str) -> bool {
        self.is_loaded(source) || self.disk.as_ref().is_some_and(|disk| disk.has(source))
    }

    fn entry(&self, source: &str) -> Arc<Entry> {
        let mut entries = self.entries.lock();
        if let Some((entry, last_use)) = entries.get_mut(source) {
            *last_use = Instant::now();
            return Arc::clone(entry);
        }
        let entry = Arc::default();
        entries.insert(source.to_owned(), (Arc::clone(&entry), Instant::now()));
        if entries.len() > self.max_loaded {
            let oldest = entries.values().map(|&(_, last_use)| last_use).min();
            let evicted = entries.extract_if(|_, (_, last_use)| Some(*last_use) == oldest).next();
            // Unloading waits for the device, so not under the lock.
            drop((entries, evicted));
        }
        entry
    }

    fn is_loaded(&self, source: &str) -> bool {
        self.entries.lock().get(source).is_some_and(|(entry, _)| entry.module.get().is_some())
    }

    fn image(&self, source: &str) -> Result<Vec<u8>> {
        let disk = self.disk.as_ref();
        if let Some(image) = disk.and_then(|disk| disk.read(source)) {
            return Ok(image);
        }
        log::debug!("compiling\n{source}");
        let image = self.compiler.compile(source)?;
        if let Some(Err(error)) = disk.map(|disk| disk.write(source, &image)) {
            log::info!("a compiled kernel was not cached: {error}");
        }
        Ok(image)
    }
}

/// Counts only the headers that it includes itself, which is where a table's kernels are.
fn bytes_with_headers(source: &str) -> usize {
    let included = HEADERS.iter().filter(|(name, _)| source.contains(name));
    source.len() + included.map(|(_, text)| text.len()).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::GpuOptions;

    #[test]
    fn the_least_recently_used_kernel_is_unloaded_once_no_one_holds_it() {
        let device = GpuOptions::default().open_for_tests(0).0;
        let (backend, compiler) = (device.backend.clone(), device.kernels.compiler.clone());
        let cache = KernelCache { max_loaded: 2, ..KernelCache::new(backend, compiler, None) };
        let sources = ["// a", "// b", "// c"];
        let [_, held, ..] = [0, 1, 0, 2].map(|at| cache.module(sources[at]).unwrap());
        assert_eq!(sources.map(|source| cache.is_compiled(source)), [true, false, true]);
        assert_eq!(Arc::strong_count(&held), 1);
    }
}
