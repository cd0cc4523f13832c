//! The backend for a real GPU.
//!
//! It uses cudarc's raw calls, with streams and a memory pool of its own, so that it neither
//! depends on nor changes how the context's owner has set cudarc up.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::ptr::NonNull;
use std::sync::Arc;

use cudarc::driver::sys::{CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{CudaContext, CudaStream, DriverError, result, sys};
use parking_lot::Mutex;

use super::OTHER_SHARED_BYTES;
use super::backend::{Backend, Launch, Loaded, Shape, StreamId};
use super::loss::Loss;
use super::nvrtc::Nvrtc;
use super::{args, nvrtc_search};
use crate::{Error, Result};

const OLDEST_DRIVER_MAJOR: i32 = 12;
const OLDEST_ARCHITECTURE: i32 = 75;

/// Enough to hide memory latency, while each block still has many rows to combine.
const BLOCKS_PER_MULTIPROCESSOR: usize =
    (args::CARD_PIPELINE_THREADS / args::CARD_BLOCK_THREADS) as usize;
/// Narrowed, this is a copy of a few MiB, which runs at the bus's full speed.
const CHUNK_ROWS: usize = 1 << 18;
const SLICE_ROWS: usize = 16 * CHUNK_ROWS;

/// A kernel must ask for more than this.
const USUAL_SHARED_BYTES: usize = 48 << 10;

struct Context {
    raw: Arc<CudaContext>,
    loss: Loss,
}

pub struct Cuda {
    context: Arc<Context>,
    /// A `CUmemoryPool`. Handles are kept as numbers, since the driver is thread-safe.
    pool: usize,
    streams: Mutex<Vec<StreamId>>,
    name: String,
    shape: Shape,
    nvrtc: Nvrtc,
    architecture: i32,
    compiler_identity: String,
}

/// Runs a driver call with the context current on this thread.
fn call<T>(context: &Context, call: impl FnOnce() -> Result<T, DriverError>) -> Result<T> {
    // Not `bind_to_thread`, which would take an error that the context's owner has yet to see.
    // SAFETY: the context is alive.
    let bound = unsafe { result::ctx::set_current(context.raw.cu_ctx()) };
    bound.and_then(|()| call()).map_err(|error| {
        let description = describe(error);
        context.loss.note(error.0, &description);
        Error::Device(description)
    })
}

/// For releasing resources, where there is no one to return an error to.
fn release(context: &Context, release: impl FnOnce() -> Result<(), DriverError>) {
    if let Err(error) = call(context, release) {
        log::debug!("while releasing a resource: {error}");
    }
}

fn describe(error: DriverError) -> String {
    match error.error_string() {
        Ok(text) => format!("{} ({:?})", text.to_string_lossy(), error.0),
        Err(_) => format!("{:?}", error.0),
    }
}

fn driver_major() -> Result<i32> {
    let mut version = 0;
    // SAFETY: the driver is loaded, and writes one integer.
    let status = unsafe { sys::cuDriverGetVersion(&mut version) };
    status.result().map_err(|error| Error::NoDriver(describe(error)))?;
    match version / 1000 {
        major if major >= OLDEST_DRIVER_MAJOR => Ok(major),
        major => Err(Error::NoDriver(format!(
            "it supports CUDA {major}, and {OLDEST_DRIVER_MAJOR} or later is needed. Update it"
        ))),
    }
}

impl StreamId {
    fn raw(self) -> sys::CUstream {
        self.0 as _
    }
}

impl Cuda {
    pub fn open_context(ordinal: usize) -> Result<Arc<CudaContext>> {
        // SAFETY: this loads NVIDIA's own library. Without the check, cudarc would panic.
        if !unsafe { sys::is_culib_present() } {
            let reason = "libcuda was not found. Install the driver for CUDA 12 or later";
            return Err(Error::NoDriver(reason.into()));
        }
        driver_major()?;
        let count = match CudaContext::device_count() {
            Ok(count) => count as usize,
            Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => 0,
            Err(error) => return Err(Error::NoDriver(describe(error))),
        };
        if ordinal >= count {
            return Err(Error::NoDevice { ordinal, count });
        }
        CudaContext::new(ordinal).map_err(|error| Error::Device(describe(error)))
    }

    pub fn new(context: Arc<CudaContext>) -> Result<Self> {
        let context = Arc::new(Context { raw: context, loss: Loss::default() });
        let name = call(&context, || context.raw.name())?;
        let (major, minor) = call(&context, || context.raw.compute_capability())?;
        let architecture = major * 10 + minor;
        if architecture < OLDEST_ARCHITECTURE {
            return Err(Error::UnsupportedDevice(format!(
                "{name} is sm_{architecture}, and sm_{OLDEST_ARCHITECTURE} or later is needed"
            )));
        }
        if !context.raw.has_async_alloc() {
            return Err(Error::UnsupportedDevice(format!("{name} has no memory pools")));
        }
        let nvrtc = nvrtc_search::find(driver_major()?, &[architecture])?;
        Ok(Self {
            shape: Self::read_shape(&context)?,
            pool: call(&context, || Self::create_pool(&context.raw))? as usize,
            streams: Mutex::default(),
            compiler_identity: nvrtc.identity(architecture),
            context,
            name,
            nvrtc,
            architecture,
        })
    }

    fn read_shape(context: &Context) -> Result<Shape> {
        let read =
            |attribute| call(context, || context.raw.attribute(attribute)).map(|n| n as usize);
        let multiprocessors = read(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let shared = read(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?;
        let block_limit = read(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        Ok(Shape {
            block_threads: args::CARD_BLOCK_THREADS as usize,
            max_blocks: multiprocessors * BLOCKS_PER_MULTIPROCESSOR,
            aggregate_threads: args::CARD_PIPELINE_THREADS as usize,
            // The other half stays L1 cache.
            shared_bytes: (shared / 2).min(block_limit - OTHER_SHARED_BYTES),
            chunk_rows: CHUNK_ROWS,
            slice_rows: SLICE_ROWS,
            multiprocessors,
            bulk_threads: args::CARD_BULK_THREADS as usize,
            l2_bytes: read(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?,
            free_bytes: call(context, result::mem_get_info)?.0,
        })
    }

    fn create_pool(context: &CudaContext) -> Result<sys::CUmemoryPool, DriverError> {
        // SAFETY: the fields that cannot be zero are set through raw pointers before the driver
        // reads them, and the threshold attribute is a 64-bit integer.
        unsafe {
            let mut properties = std::mem::MaybeUninit::<sys::CUmemPoolProps>::zeroed();
            let properties = properties.as_mut_ptr();
            (*properties).allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            let location =
                [sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as i32, context.cu_device()];
            // cudarc names the location's fields differently for different CUDA versions.
            (&raw mut (*properties).location).cast::<[i32; 2]>().write(location);
            let pool = result::mem_pool::create(properties)?;
            // Keep freed memory: asking the driver again costs milliseconds.
            let mut threshold = u64::MAX;
            let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            result::mem_pool::set_attribute(pool, attribute, (&raw mut threshold).cast())?;
            Ok(pool)
        }
    }
}

// SAFETY, for each driver call below: stream and pool handles live as long as `self`, and the
// trait's own conditions cover the addresses.
impl Backend for Cuda {
    fn name(&self) -> &str {
        &self.name
    }

    fn shape(&self) -> Shape {
        self.shape
    }

    fn loss(&self) -> Option<&str> {
        self.context.loss.cause()
    }

    fn create_stream(&self) -> Result<StreamId> {
        let kind = result::stream::StreamKind::NonBlocking;
        let stream = StreamId(call(&self.context, || result::stream::create(kind))? as usize);
        self.streams.lock().push(stream);
        Ok(stream)
    }

    fn synchronize(&self, stream: StreamId) -> Result<()> {
        call(&self.context, || unsafe { result::stream::synchronize(stream.raw()) })
    }

    fn identify_stream(&self, stream: &CudaStream) -> Result<StreamId> {
        if stream.context().cu_ctx() != self.context.raw.cu_ctx() {
            return Err(Error::InvalidInput(
                "the buffer or stream belongs to another CUDA context than the Gpu. \
                 Open the Gpu with Gpu::from_context"
                    .into(),
            ));
        }
        Ok(StreamId(stream.cu_stream() as usize))
    }

    fn order(&self, first: StreamId, second: StreamId) -> Result<()> {
        call(&self.context, || unsafe {
            let event = result::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
            let flags = sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
            let ordered = result::event::record(event, first.raw())
                .and_then(|()| result::stream::wait_event(second.raw(), event, flags));
            result::event::destroy(event).and(ordered)
        })
    }

    fn allocate(&self, stream: StreamId, bytes: usize) -> Result<Option<u64>> {
        call(&self.context, || {
            match unsafe { result::mem_pool::alloc_async(self.pool as _, bytes, stream.raw()) } {
                Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Ok(None),
                address => address.map(Some),
            }
        })
    }

    unsafe fn free(&self, stream: StreamId, address: u64) {
        release(&self.context, || unsafe { result::free_async(address, stream.raw()) });
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Option<NonNull<u8>>> {
        call(&self.context, || match unsafe { result::malloc_host(bytes, 0) } {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Ok(None),
            memory => memory.map(|memory| NonNull::new(memory.cast())),
        })
    }

    unsafe fn free_pinned(&self, memory: NonNull<u8>, _bytes: usize) {
        release(&self.context, || unsafe { result::free_host(memory.as_ptr().cast()) });
    }

    unsafe fn copy(&self, stream: StreamId, to: u64, from: u64, bytes: usize) -> Result<()> {
        call(&self.context, || {
            unsafe { sys::cuMemcpyAsync(to, from, bytes, stream.raw()) }.result()
        })
    }

    unsafe fn fill(&self, stream: StreamId, to: u64, byte: u8, bytes: usize) -> Result<()> {
        call(&self.context, || unsafe { result::memset_d8_async(to, byte, bytes, stream.raw()) })
    }

    fn compiler_identity(&self) -> &str {
        &self.compiler_identity
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        self.nvrtc.compile(source, self.architecture)
    }

    unsafe fn load(&self, image: &[u8]) -> Result<Box<dyn Loaded>> {
        let load = || unsafe { result::module::load_data(image.as_ptr().cast()) };
        Ok(Box::new(Cubin {
            module: call(&self.context, load)? as usize,
            context: Arc::clone(&self.context),
            kernels: Mutex::default(),
        }))
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // SAFETY: no buffer or stream outlives the backend, and the driver finishes queued work.
        for stream in self.streams.get_mut() {
            release(&self.context, || unsafe { result::stream::destroy(stream.raw()) });
        }
        release(&self.context, || unsafe { result::mem_pool::destroy(self.pool as _) });
    }
}

struct Cubin {
    context: Arc<Context>,
    module: usize,
    /// Each with the shared memory that it may be launched with.
    kernels: Mutex<HashMap<String, (usize, usize)>>,
}

impl Cubin {
    fn kernel(&self, name: &str, shared_bytes: usize) -> Result<sys::CUfunction> {
        let mut kernels = self.kernels.lock();
        if !kernels.contains_key(name) {
            let c_name = CString::new(name).map_err(|error| Error::Compile(error.to_string()))?;
            // SAFETY: the module is loaded as long as `self` lives.
            let find = || unsafe { result::module::get_function(self.module as _, c_name) };
            let missing = |error| Error::Compile(format!("no kernel is named {name}: {error}"));
            let kernel = call(&self.context, find).map_err(missing)?;
            kernels.insert(name.into(), (kernel as usize, USUAL_SHARED_BYTES));
        }
        let (kernel, allowed) = kernels.get_mut(name).expect("it was just found");
        // It only rises, since another thread may be about to launch with more.
        if shared_bytes > *allowed {
            use sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES as MOST;
            // SAFETY: as above.
            call(&self.context, || unsafe {
                result::function::set_function_attribute(*kernel as _, MOST, shared_bytes as i32)
            })?;
            *allowed = shared_bytes;
        }
        Ok(*kernel as _)
    }
}

impl Loaded for Cubin {
    unsafe fn launch(&self, stream: StreamId, launch: &Launch) -> Result<()> {
        let kernel = self.kernel(launch.kernel, launch.grid.shared_bytes)?;
        let grid = (launch.grid.blocks as u32, 1, 1);
        let block = (launch.grid.block_threads as u32, 1, 1);
        let shared = launch.grid.shared_bytes as u32;
        let mut arguments: Vec<_> =
            launch.arguments.iter().map(|bytes| bytes.as_ptr() as *mut c_void).collect();
        // SAFETY: the caller vouches for the arguments.
        call(&self.context, || unsafe {
            result::launch_kernel(kernel, grid, block, shared, stream.raw(), &mut arguments)
        })
    }
}

impl Drop for Cubin {
    fn drop(&mut self) {
        // SAFETY: unloading waits for the module's running kernels.
        release(&self.context, || unsafe { result::module::unload(self.module as _) });
    }
}
