//! Opening a device, and the state that all its users share.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cudarc::driver::CudaContext;
use parking_lot::Mutex;

use super::backend::cuda::Cuda;
use super::backend::{Backend, DeviceProperties, StreamId};
use super::compile::{BackgroundCompiler, Compiler, KernelCache, LoadTimes, find_nvrtc};
use super::exit::{self, before_exit};
use super::memory::{Budget, PinnedPool};
use super::slowness::{KeptSlowness, Slowness};
use super::threads::CORES;
use crate::error::Result;

/// One GPU. Clones share its memory limit and its compiled kernels.
#[derive(Clone, derive_more::Debug)]
#[debug("Gpu({:?})", self.name())]
pub struct Gpu(pub(super) Arc<Device>);

pub(super) struct Device {
    background: BackgroundCompiler,
    pub kernels: Arc<KernelCache>,
    pub pinned: PinnedPool,
    /// By priority.
    pub idle_streams: Mutex<[Vec<StreamId>; 2]>,
    pub budget: Arc<Budget>,
    pub properties: DeviceProperties,
    compiler_name: String,
    slowness: KeptSlowness,
    hashes_collide: bool,
    /// A seed, plus the draws so far.
    tier_draws: Option<AtomicU64>,
    pub backend: Arc<dyn Backend>,
}

impl Gpu {
    /// Opens the CUDA device with this number, and finds an NVRTC that can compile for it.
    ///
    /// The error tells a missing driver, device and compiler, and an unsupported card, apart.
    pub fn open(ordinal: usize) -> Result<Self> {
        GpuOptions::default().open(ordinal)
    }

    /// Works inside the caller's context, and changes none of its settings.
    pub fn from_context(context: Arc<CudaContext>) -> Result<Self> {
        GpuOptions::default().adopt(context)
    }

    /// Runs the same kernels on the CPU, slowly, for tests. It needs a C++ compiler.
    #[cfg(any(test, feature = "emulator"))]
    pub fn emulator() -> Result<Self> {
        GpuOptions::default().emulate(0)
    }

    /// The card's name, or `emulator`.
    pub fn name(&self) -> &str {
        self.0.backend.name()
    }

    /// The name and version of what compiles the kernels, for people to read.
    pub fn compiler(&self) -> &str {
        &self.0.compiler_name
    }

    /// The most device memory, in bytes, that this `Gpu` and its clones have had in use at once.
    pub fn peak_memory(&self) -> usize {
        self.0.budget.peak()
    }

    /// Blocks until the kernels that are being compiled in the background are ready.
    ///
    /// No query or drop waits for them, and what is unfinished when the process ends is not cached.
    pub fn wait_for_kernels(&self) {
        self.0.background.wait();
    }

    pub(crate) fn prepare_modules<'s>(&self, sources: &'s [String]) -> Result<LoadTimes<'s>> {
        self.0.kernels.prepare(sources, *CORES)
    }

    pub(crate) fn prepare_modules_in_background(&self, sources: Vec<String>) {
        self.0.background.compile(&self.0.kernels, sources);
    }

    pub(crate) fn has_compiled(&self, source: &str) -> bool {
        self.0.kernels.is_compiled(source)
    }

    /// `None` until it has been measured on this machine.
    pub(crate) fn slowness(&self) -> Option<Slowness> {
        self.0.slowness.get()
    }

    pub(crate) fn keep_slowness(&self, slowness: Slowness) {
        self.0.slowness.set(&self.0.kernels, slowness);
    }

    pub(crate) fn sticky_error(&self) -> Option<&str> {
        self.0.backend.sticky_error()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn budget(&self) -> &Budget {
        &self.0.budget
    }

    pub(crate) fn hashes_collide(&self) -> bool {
        self.0.hashes_collide
    }

    /// In a test with seeded tiers, whether a query's own kernel is to be ready now.
    pub(crate) fn draw_tier(&self) -> Option<bool> {
        let draw = self.0.tier_draws.as_ref()?.fetch_add(1, Relaxed);
        Some(draw.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 62 == 0)
    }

    /// The rows of a chunk under any budget. A cached table keeps all its chunks, so smaller ones
    /// would save nothing.
    pub(crate) fn full_chunk_rows(&self) -> usize {
        self.0.backend.properties().chunk_rows
    }

    pub(crate) fn properties(&self) -> DeviceProperties {
        self.0.properties
    }
}

/// Choices to make when opening a [`Gpu`].
#[derive(Clone, Debug, Default)]
pub struct GpuOptions {
    memory_limit: Option<usize>,
    cache_dir: Option<PathBuf>,
    hashes_collide: bool,
    tier_seed: Option<u64>,
}

impl GpuOptions {
    /// The most device memory to have in use at once. By default, all that the card has free, but
    /// for a little that is left to the driver.
    ///
    /// A join or aggregate that outgrows it spills to host memory.
    #[must_use]
    pub fn with_memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = Some(bytes);
        self
    }

    /// Where compiled kernels are kept between runs. By default `DFCUDA_CACHE_DIR`, or else
    /// `datafusion-cuda` in the user's cache folder.
    #[must_use]
    pub fn with_cache_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.cache_dir = Some(dir.into());
        self
    }

    /// Where compiled kernels will be kept. `None` if there is no such folder, and they will be
    /// kept only in memory.
    pub fn cache_dir(&self) -> Option<PathBuf> {
        (self.cache_dir.clone())
            .or_else(|| std::env::var_os("DFCUDA_CACHE_DIR").map(PathBuf::from))
            .or_else(|| Some(dirs::cache_dir()?.join("datafusion-cuda")))
    }

    /// Gives all SQL keys one of three hashes. It is for this crate's tests, and may go.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    #[must_use]
    pub fn with_colliding_hashes(mut self) -> Self {
        self.hashes_collide = true;
        self
    }

    /// Has a query's own kernels take over at seeded launches. It is for this crate's tests, and may go.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    #[must_use]
    pub fn with_seeded_tiers(mut self, seed: u64) -> Self {
        self.tier_seed = Some(seed);
        self
    }

    /// As [`Gpu::open`].
    pub fn open(self, ordinal: usize) -> Result<Gpu> {
        before_exit(|| self.finish_cuda(Cuda::open(ordinal)?))
    }

    /// As [`Gpu::from_context`].
    pub fn adopt(self, context: Arc<CudaContext>) -> Result<Gpu> {
        before_exit(|| self.finish_cuda(Cuda::adopt(context)?))
    }

    /// As [`Gpu::emulator`]. The seed decides the order in which a kernel's threads run.
    #[cfg(any(test, feature = "emulator"))]
    pub fn emulate(self, seed: u64) -> Result<Gpu> {
        let compiler = super::compile::HostCompiler::find(Arc::default())?;
        let emulator = super::backend::emulator::Emulator::new(seed, Arc::default());
        Ok(self.finish(Arc::new(emulator), Arc::new(compiler)))
    }

    fn finish_cuda(self, cuda: Cuda) -> Result<Gpu> {
        let nvrtc = find_nvrtc(cuda.driver_major, cuda.architecture)?;
        exit::register_handler();
        Ok(self.finish(Arc::new(cuda), Arc::new(nvrtc)))
    }

    pub(super) fn finish(self, backend: Arc<dyn Backend>, compiler: Arc<dyn Compiler>) -> Gpu {
        let properties = backend.properties();
        let budget = Budget::new(self.memory_limit.unwrap_or(usize::MAX), properties.free_bytes);
        let compiler_name = compiler.identity().lines().next().unwrap_or_default().into();
        let kernels = Arc::new(KernelCache::new(Arc::clone(&backend), compiler, self.cache_dir()));
        Gpu(Arc::new(Device {
            background: BackgroundCompiler::default(),
            compiler_name,
            slowness: KeptSlowness::read(&kernels, backend.name()),
            kernels,
            pinned: PinnedPool::new(Arc::clone(&backend)),
            idle_streams: Mutex::default(),
            properties: properties.for_budget(budget.capacity()),
            budget: Arc::new(budget),
            hashes_collide: self.hashes_collide,
            tier_draws: self.tier_seed.map(AtomicU64::new),
            backend,
        }))
    }
}

#[cfg(any(test, feature = "testing"))]
impl GpuOptions {
    /// A real GPU if there is one, else the emulator. `DFCUDA_DEVICE` insists on either.
    #[doc(hidden)]
    pub fn open_for_tests(self, seed: u64) -> Gpu {
        match std::env::var("DFCUDA_DEVICE").as_deref() {
            Ok("cuda") => self.open(0),
            Ok("emulator") => self.emulate(seed),
            _ => self.clone().open(0).or_else(|_| self.emulate(seed)),
        }
        .unwrap()
    }
}

#[cfg(test)]
impl Gpu {
    /// Lets small tests outgrow the L2 cache on any card.
    pub(crate) fn with_l2_bytes(mut self, bytes: usize) -> Self {
        Arc::get_mut(&mut self.0).unwrap().properties.l2_bytes = bytes;
        self
    }

    /// Likewise the scratch memory.
    pub(crate) fn with_scratch_bytes(mut self, bytes: usize) -> Self {
        let properties = &mut Arc::get_mut(&mut self.0).unwrap().properties;
        properties.scratch_bytes = bytes;
        self
    }
}
