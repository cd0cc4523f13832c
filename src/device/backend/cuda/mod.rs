//! The backend for a real GPU.

mod context;
mod cubin;
pub mod driver;
mod host_memory;
pub mod sticky_error;
#[cfg(test)]
mod tests;

use std::ffi::CStr;
use std::ptr::NonNull;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use cudarc::driver::{CudaContext, CudaStream};

use self::context::Context;
use self::cubin::Cubin;
use self::driver::{Driver, none_if_out_of_memory, written};
use self::host_memory::HostMemory;
use super::{Backend, DeviceProperties, LoadedModule, OTHER_SHARED_BYTES, Priority, StreamId};
use crate::device::args;
use crate::error::{Error, Result};

const OLDEST_ARCHITECTURE: i32 = 75;

/// Enough to hide memory latency, while each block still has many rows to combine.
const BLOCKS_PER_MULTIPROCESSOR: usize =
    (args::CARD_PIPELINE_THREADS / args::CARD_BLOCK_THREADS) as usize;
/// The driver keeps this much for each block.
const DRIVER_SHARED_BYTES: usize = 1 << 10;
/// Launches on this much are long beside the gaps between them.
const SCRATCH_BYTES: usize = 192 << 20;
/// Compressed, this is a copy of a few MiB, which runs at the bus's full speed.
const CHUNK_ROWS: usize = 1 << 18;
const SLICE_ROWS: usize = 16 * CHUNK_ROWS;

pub struct Cuda {
    context: Arc<Context>,
    host_memory: HostMemory,
    name: String,
    properties: DeviceProperties,
    /// The compute capability, such as 90 for sm_90.
    pub architecture: i32,
    pub driver_major: i32,
}

impl Cuda {
    pub fn open(ordinal: usize) -> Result<Self> {
        Self::new(Context::open(Driver::get()?, ordinal)?)
    }

    pub fn adopt(context: Arc<CudaContext>) -> Result<Self> {
        Self::new(Context::adopt(Driver::get()?, context))
    }

    fn new(mut context: Context) -> Result<Self> {
        let name = Self::read_name(&context)?;
        let major = context.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = context.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let architecture = (major * 10 + minor) as i32;
        if architecture < OLDEST_ARCHITECTURE {
            return Err(Error::UnsupportedDevice(format!(
                "{name} is sm_{architecture}, and sm_{OLDEST_ARCHITECTURE} or later is needed"
            )));
        }
        if context.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
            return Err(Error::UnsupportedDevice(format!("{name} has no memory pools")));
        }
        let driver_major = context.driver.major_version()?;
        context.create_pool()?;
        Ok(Self {
            properties: Self::read_properties(&context)?,
            host_memory: HostMemory::new(&context)?,
            context: Arc::new(context),
            name,
            driver_major,
            architecture,
        })
    }

    fn read_name(context: &Context) -> Result<String> {
        let mut name = [0u8; 256];
        let (to, len) = (name.as_mut_ptr().cast(), name.len() as i32);
        // SAFETY: it writes at most `len` bytes.
        context
            .call(|driver| unsafe { (driver.cuDeviceGetName)(to, len, context.device) }.result())?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into())
    }

    fn read_properties(context: &Context) -> Result<DeviceProperties> {
        let read = |attribute| context.attribute(attribute);
        let multiprocessors = read(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let shared = read(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?;
        let block_limit = read(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        Ok(DeviceProperties {
            block_threads: args::CARD_BLOCK_THREADS as usize,
            max_blocks: multiprocessors * BLOCKS_PER_MULTIPROCESSOR,
            aggregate_threads: args::CARD_PIPELINE_THREADS as usize,
            // The other half stays L1 cache.
            shared_bytes: (shared / 2).min(block_limit - OTHER_SHARED_BYTES),
            chunk_rows: CHUNK_ROWS,
            buffer_rows: SLICE_ROWS,
            multiprocessors,
            bulk_threads: args::CARD_BULK_THREADS as usize,
            bulk_shared_bytes: shared / 2 - DRIVER_SHARED_BYTES,
            l2_bytes: read(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?,
            scratch_bytes: SCRATCH_BYTES,
            free_bytes: context.call(Driver::free_bytes)?,
        })
    }
}

// SAFETY, for each driver call below: stream and pool handles live as long as `self`, and the
// trait's own conditions cover the addresses.
impl Backend for Cuda {
    fn name(&self) -> &str {
        &self.name
    }

    fn properties(&self) -> DeviceProperties {
        self.properties
    }

    fn sticky_error(&self) -> Option<&str> {
        self.context.sticky_error.get()
    }

    fn create_stream(&self, priority: Priority) -> Result<StreamId> {
        self.context.create_stream(priority)
    }

    fn synchronize(&self, stream: StreamId) -> Result<()> {
        self.context.call(|driver| unsafe { (driver.cuStreamSynchronize)(stream.raw()) }.result())
    }

    fn sleep_until_idle(&self, stream: StreamId) -> Result<()> {
        self.context.sleep_until_idle(stream)
    }

    fn identify_stream(&self, stream: &CudaStream) -> Result<StreamId> {
        if !self.context.is(stream.context()) {
            return Err(Error::InvalidInput(
                "the buffer or stream belongs to another CUDA context than the Gpu. \
                 Open the Gpu with Gpu::from_context"
                    .into(),
            ));
        }
        Ok(StreamId(stream.cu_stream() as usize))
    }

    fn order(&self, first: StreamId, second: StreamId) -> Result<()> {
        let flags = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        self.context.call_reclaiming(|driver| unsafe {
            let event = written(|event| (driver.cuEventCreate)(event, flags))?;
            let ordered = ((driver.cuEventRecord)(event, first.raw()).result())
                .and_then(|()| (driver.cuStreamWaitEvent)(second.raw(), event, 0).result());
            (driver.cuEventDestroy_v2)(event).result().and(ordered)
        })
    }

    fn allocate(&self, stream: StreamId, bytes: usize) -> Result<Option<u64>> {
        self.context.call(|driver| {
            none_if_out_of_memory(written(|address| unsafe {
                (driver.cuMemAllocFromPoolAsync)(address, bytes, self.context.pool(), stream.raw())
            }))
        })
    }

    unsafe fn free(&self, stream: StreamId, address: u64) {
        self.context.release(|driver| unsafe { (driver.cuMemFreeAsync)(address, stream.raw()) });
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Option<NonNull<u8>>> {
        self.host_memory.allocate(&self.context, bytes)
    }

    unsafe fn free_pinned(&self, memory: NonNull<u8>, bytes: usize) {
        unsafe { self.host_memory.free(&self.context, memory, bytes) }
    }

    unsafe fn copy(&self, stream: StreamId, to: u64, from: u64, bytes: usize) -> Result<()> {
        self.context.call_reclaiming(|driver| {
            unsafe { (driver.cuMemcpyAsync)(to, from, bytes, stream.raw()) }.result()
        })
    }

    unsafe fn fill(&self, stream: StreamId, to: u64, byte: u8, bytes: usize) -> Result<()> {
        self.context.call_reclaiming(|driver| {
            unsafe { (driver.cuMemsetD8Async)(to, byte, bytes, stream.raw()) }.result()
        })
    }

    unsafe fn load(&self, image: &[u8]) -> Result<Box<dyn LoadedModule>> {
        Ok(Box::new(unsafe { Cubin::load(&self.context, image) }?))
    }
}
