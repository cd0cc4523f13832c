//! Compiles kernels that no query is waiting for. Nor does a drop, or the end of the process.

use std::mem;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use super::kernel_cache::KernelCache;
use crate::device::exit::is_exiting;
use crate::device::threads::CORES;

/// The other cores are left to the queries that run on the CPU meanwhile.
const CORES_PER_COMPILER: usize = 4;
/// Kernels beyond this many are dropped. Their query asks again when it next runs.
const MAX_WAITING: usize = 256;

#[derive(Default)]
pub struct BackgroundCompiler {
    /// `Some` while the worker runs.
    waiting: Arc<Mutex<Option<Vec<String>>>>,
    worker: Mutex<Option<JoinHandle<()>>>,
}

impl BackgroundCompiler {
    pub fn compile(&self, cache: &Arc<KernelCache>, sources: Vec<String>) {
        let mut waiting = self.waiting.lock();
        if let Some(waiting) = &mut *waiting {
            let new = Vec::from_iter(sources.into_iter().filter(|it| !waiting.contains(it)));
            waiting.extend(new.into_iter().take(MAX_WAITING.saturating_sub(waiting.len())));
            return;
        }
        let (cache, queue) = (Arc::clone(cache), Arc::clone(&self.waiting));
        let next = move || {
            let mut queue = queue.lock();
            queue.take_if(|waiting| waiting.is_empty());
            queue.as_mut().map(mem::take)
        };
        let work = move || {
            while let Some(sources) = next() {
                if let Err(error) = cache.prepare(&sources, CORES.div_ceil(CORES_PER_COMPILER))
                    && !is_exiting()
                {
                    log::warn!("while compiling in the background: {error}");
                }
            }
        };
        match thread::Builder::new().name("dfcuda-compiler".into()).spawn(work) {
            Ok(worker) => {
                *waiting = Some(sources);
                drop(waiting);
                *self.worker.lock() = Some(worker);
            }
            Err(error) => log::warn!("cannot compile in the background: {error}"),
        }
    }

    pub fn wait(&self) {
        if let Some(Err(_)) = self.worker.lock().take().map(JoinHandle::join) {
            log::warn!("the background compiler panicked");
        }
    }
}
