//! The backend that runs kernels on the CPU, to test their logic without a GPU.

mod faults;
mod memory;

use std::alloc::{self, Layout};
use std::io::Write;
use std::num::NonZero;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use cudarc::driver::CudaStream;
use libloading::Library;

pub use self::faults::Faults;
use self::memory::GuardedMemory;
use super::{Backend, DeviceProperties, Launch, LoadedModule, Priority, StreamId};
use crate::device::args;
use crate::error::{Error, Result};

/// Small, so that small tests span several blocks and chunks, and outgrow shared memory.
const PROPERTIES: DeviceProperties = DeviceProperties {
    block_threads: 32,
    max_blocks: 3,
    aggregate_threads: 32,
    shared_bytes: 4096,
    chunk_rows: 4096,
    buffer_rows: 1 << 16,
    multiprocessors: 1,
    bulk_threads: args::EMULATOR_BULK_THREADS as usize,
    bulk_shared_bytes: 14 << 10,
    l2_bytes: 32 << 10,
    scratch_bytes: 256 << 10,
    free_bytes: usize::MAX,
};

/// As on an H100.
const MAX_SHARED_BYTES: usize = 227 << 10;

/// All work is done by the time a call returns, so streams mean nothing here.
#[derive(Clone)]
pub struct Emulator {
    faults: Arc<Faults>,
    memory: Arc<GuardedMemory>,
    seed: u64,
}

impl Emulator {
    pub fn new(seed: u64, faults: Arc<Faults>) -> Self {
        Self { faults, memory: Arc::default(), seed }
    }
}

fn pinned_layout(bytes: usize) -> Layout {
    Layout::array::<u128>(bytes.div_ceil(16).max(1)).expect("a staging buffer fits in memory")
}

fn failure(error: impl ToString) -> Error {
    Error::Device(error.to_string())
}

impl Backend for Emulator {
    fn name(&self) -> &str {
        "emulator"
    }

    fn properties(&self) -> DeviceProperties {
        PROPERTIES
    }

    fn sticky_error(&self) -> Option<&str> {
        self.faults.sticky_error.get()
    }

    fn create_stream(&self, _: Priority) -> Result<StreamId> {
        self.faults.check("create_stream").map(|()| StreamId(0))
    }

    fn synchronize(&self, _: StreamId) -> Result<()> {
        self.faults.check("synchronize")
    }

    fn identify_stream(&self, _: &CudaStream) -> Result<StreamId> {
        Err(Error::InvalidInput("the emulator cannot use a CUDA buffer or stream".into()))
    }

    fn order(&self, _: StreamId, _: StreamId) -> Result<()> {
        self.faults.check("order")
    }

    fn allocate(&self, _: StreamId, bytes: usize) -> Result<Option<u64>> {
        self.faults.allocate("allocate", bytes, || self.memory.allocate(bytes))
    }

    unsafe fn free(&self, _: StreamId, address: u64) {
        self.faults.free(address);
        self.memory.free(address);
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Option<NonNull<u8>>> {
        // SAFETY: the layout is not empty.
        let allocate = || NonZero::new(unsafe { alloc::alloc_zeroed(pinned_layout(bytes)) } as u64);
        let address =
            self.faults.allocate("allocate_pinned", bytes, || allocate().map(u64::from))?;
        Ok(address.and_then(|address| NonNull::new(address as *mut u8)))
    }

    unsafe fn free_pinned(&self, memory: NonNull<u8>, bytes: usize) {
        self.faults.free(memory.as_ptr() as u64);
        // SAFETY: the caller passes what `allocate_pinned` returned for this size.
        unsafe { alloc::dealloc(memory.as_ptr(), pinned_layout(bytes)) };
    }

    unsafe fn copy(&self, _: StreamId, to: u64, from: u64, bytes: usize) -> Result<()> {
        self.faults.check("copy")?;
        // SAFETY: the caller's promise.
        unsafe { ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, bytes) };
        Ok(())
    }

    unsafe fn fill(&self, _: StreamId, to: u64, byte: u8, bytes: usize) -> Result<()> {
        self.faults.check("fill")?;
        // SAFETY: the caller's promise.
        unsafe { ptr::write_bytes(to as *mut u8, byte, bytes) };
        Ok(())
    }

    unsafe fn load(&self, image: &[u8]) -> Result<Box<dyn LoadedModule>> {
        self.faults.check("load")?;
        let mut file = tempfile::NamedTempFile::new().map_err(failure)?;
        file.write_all(image).map_err(failure)?;
        // SAFETY: the image is a kernel library, which has no initialisers.
        let library = unsafe { Library::new(file.path()) }.map_err(failure)?;
        Ok(Box::new(SharedObject { library, emulator: self.clone() }))
    }
}

struct SharedObject {
    library: Library,
    emulator: Emulator,
}

impl LoadedModule for SharedObject {
    unsafe fn launch(&self, _: StreamId, launch: &Launch) -> Result<()> {
        self.emulator.faults.check("launch")?;
        launch.check_shared_memory(0, MAX_SHARED_BYTES)?;
        let addresses: Vec<_> = launch.arguments.iter().map(|bytes| bytes.as_ptr()).collect();
        let sizes: Vec<_> = launch.arguments.iter().map(|bytes| bytes.len() as u64).collect();
        let emulated = args::EmulatedLaunch {
            arguments: addresses.as_ptr() as u64,
            argument_bytes: sizes.as_ptr() as u64,
            argument_count: sizes.len() as u64,
            blocks: launch.grid.blocks as u64,
            block_threads: launch.grid.block_threads as u64,
            shared_bytes: launch.grid.shared_bytes as u64,
            seed: self.emulator.seed,
        };
        type Kernel = unsafe extern "C" fn(*const args::EmulatedLaunch) -> u32;
        let symbol = format!("{}_emulated", launch.kernel);
        // SAFETY: DFCUDA_EXPORT gives every kernel this signature; the caller vouches for the rest.
        let ending = unsafe { self.library.get::<Kernel>(&symbol).map_err(failure)?(&emulated) };
        let fault = match ending {
            args::LAUNCH_FINISHED if self.emulator.memory.guards_are_intact() => return Ok(()),
            args::LAUNCH_WRONG_ARGUMENTS => "takes other arguments than it was given",
            args::LAUNCH_DEADLOCKED => "has threads that wait for others that never come",
            args::LAUNCH_OVERRAN_SHARED_MEMORY => "wrote past its shared memory",
            _ => "wrote out of bounds",
        };
        Err(failure(format!("{} {fault}", launch.kernel)))
    }
}
