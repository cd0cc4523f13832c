//! An emulator whose calls fail when a test says so, and which counts the memory it has given out.

use std::collections::HashMap;
use std::ptr::NonNull;
use std::sync::Arc;

use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUresult;
use parking_lot::Mutex;

use super::backend::cuda::driver::Code;
use super::backend::cuda::sticky_error::{StickyError, is_sticky};
use super::backend::emulator::Emulator;
use super::backend::{Backend, DeviceProperties, Launch, LoadedModule, StreamId};
use super::compile::{Compiler, HostCompiler};
use super::gpu::{Gpu, GpuOptions};
use crate::error::{Error, Result};

/// Given a call's name, the error that the driver gives for it, if any.
type Script = Box<dyn FnMut(&'static str) -> Option<CUresult> + Send>;

/// It is for this crate's tests, and may go.
#[doc(hidden)]
pub struct FaultyGpu {
    pub gpu: Gpu,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    script: Mutex<Option<Script>>,
    sticky_error: StickyError,
    /// The size of each device or pinned allocation, by address.
    live: Mutex<HashMap<u64, usize>>,
}

impl FaultyGpu {
    pub fn new(options: GpuOptions) -> Result<Self> {
        let state = Arc::<State>::default();
        let backend = Faulty { inner: Emulator::new(0), state: Arc::clone(&state) };
        let compiler = Faulty { inner: HostCompiler::find()?, state: Arc::clone(&state) };
        Ok(Self { gpu: options.finish(Arc::new(backend), Arc::new(compiler)), state })
    }

    pub fn set_script(
        &self,
        script: impl FnMut(&'static str) -> Option<CUresult> + Send + 'static,
    ) {
        *self.state.script.lock() = Some(Box::new(script));
    }

    /// Empties the pools of streams and pinned memory. Returns the bytes that are still allocated,
    /// then those that count against the device's limit and against the pinned one.
    pub fn bytes_held(&self) -> [usize; 3] {
        let device = &self.gpu.0;
        device.idle_streams.lock().clear();
        let pinned = device.pinned.shrink();
        let in_use = device.budget.in_use();
        [self.state.live.lock().values().sum(), in_use, pinned]
    }
}

impl State {
    fn fault(&self, call: &'static str) -> Option<CUresult> {
        match self.sticky_error.get() {
            Some(_) => Some(CUresult::CUDA_ERROR_LAUNCH_FAILED),
            None => self.script.lock().as_mut()?(call),
        }
    }

    fn error(&self, call: &str, code: CUresult) -> Error {
        let description = format!("an injected fault in {call} ({code:?})");
        if is_sticky(Code(code as u32)) {
            self.sticky_error.set(&description);
        }
        Error::Device(description)
    }

    fn check(&self, call: &'static str) -> Result<()> {
        self.fault(call).map_or(Ok(()), |code| Err(self.error(call, code)))
    }

    fn has_memory(&self, call: &'static str) -> Result<bool> {
        match self.fault(call) {
            None => Ok(true),
            Some(CUresult::CUDA_ERROR_OUT_OF_MEMORY) => Ok(false),
            Some(code) => Err(self.error(call, code)),
        }
    }

    fn forget(&self, address: u64) {
        self.live.lock().remove(&address).expect("memory is freed once");
    }
}

struct Faulty<T> {
    inner: T,
    state: Arc<State>,
}

// SAFETY, for each call below: the emulator's conditions are the trait's own.
impl Backend for Faulty<Emulator> {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn properties(&self) -> DeviceProperties {
        self.inner.properties()
    }

    fn sticky_error(&self) -> Option<&str> {
        self.state.sticky_error.get()
    }

    fn create_stream(&self) -> Result<StreamId> {
        self.state.check("create_stream")?;
        self.inner.create_stream()
    }

    fn identify_stream(&self, stream: &CudaStream) -> Result<StreamId> {
        self.inner.identify_stream(stream)
    }

    fn synchronize(&self, stream: StreamId) -> Result<()> {
        self.state.check("synchronize")?;
        self.inner.synchronize(stream)
    }

    fn order(&self, first: StreamId, second: StreamId) -> Result<()> {
        self.state.check("order")?;
        self.inner.order(first, second)
    }

    fn allocate(&self, stream: StreamId, bytes: usize) -> Result<Option<u64>> {
        if !self.state.has_memory("allocate")? {
            return Ok(None);
        }
        let address = self.inner.allocate(stream, bytes)?;
        self.state.live.lock().extend(address.map(|address| (address, bytes)));
        Ok(address)
    }

    unsafe fn free(&self, stream: StreamId, address: u64) {
        self.state.forget(address);
        unsafe { self.inner.free(stream, address) }
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Option<NonNull<u8>>> {
        if !self.state.has_memory("allocate_pinned")? {
            return Ok(None);
        }
        let memory = self.inner.allocate_pinned(bytes)?;
        self.state.live.lock().extend(memory.map(|memory| (memory.as_ptr() as u64, bytes)));
        Ok(memory)
    }

    unsafe fn free_pinned(&self, memory: NonNull<u8>, bytes: usize) {
        self.state.forget(memory.as_ptr() as u64);
        unsafe { self.inner.free_pinned(memory, bytes) }
    }

    unsafe fn copy(&self, stream: StreamId, to: u64, from: u64, bytes: usize) -> Result<()> {
        self.state.check("copy")?;
        unsafe { self.inner.copy(stream, to, from, bytes) }
    }

    unsafe fn fill(&self, stream: StreamId, to: u64, byte: u8, bytes: usize) -> Result<()> {
        self.state.check("fill")?;
        unsafe { self.inner.fill(stream, to, byte, bytes) }
    }

    unsafe fn load(&self, image: &[u8]) -> Result<Box<dyn LoadedModule>> {
        self.state.check("load")?;
        let inner = unsafe { self.inner.load(image) }?;
        Ok(Box::new(Faulty { inner, state: Arc::clone(&self.state) }))
    }
}

impl Compiler for Faulty<HostCompiler> {
    fn identity(&self) -> String {
        self.inner.identity()
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        self.state.check("compile")?;
        self.inner.compile(source)
    }
}

impl LoadedModule for Faulty<Box<dyn LoadedModule>> {
    unsafe fn launch(&self, stream: StreamId, launch: &Launch) -> Result<()> {
        self.state.check("launch")?;
        // SAFETY: the caller's promise.
        unsafe { self.inner.launch(stream, launch) }
    }
}
