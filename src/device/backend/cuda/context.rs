//! A CUDA context, with streams and a memory pool of our own. So nothing depends on, or changes,
//! how the context's owner has set it up.

use std::mem::MaybeUninit;
use std::sync::Arc;

use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use parking_lot::Mutex;

use super::driver::{Code, Driver, written};
use super::sticky_error::{StickyError, is_sticky};
use crate::device::backend::{Priority, StreamId};
use crate::device::exit::before_exit;
use crate::error::{Error, Result};

/// Handles are kept as numbers, since the driver is thread-safe.
pub struct Context {
    pub driver: &'static Driver,
    pub device: sys::CUdevice,
    pub sticky_error: StickyError,
    handle: usize,
    /// Without one, it is the device's primary context, and is released with this.
    owner: Option<Arc<CudaContext>>,
    /// Null until [`Self::create_pool`].
    pool: usize,
    streams: Mutex<Vec<StreamId>>,
    /// To create or destroy one waits for every other thread's call, and some of those take long.
    idle_events: Mutex<Vec<usize>>,
}

// SAFETY, for each driver call in this file: its handles live as long as `self`, and it writes only
// to values of the types that it expects.
impl Context {
    pub fn open(driver: &'static Driver, ordinal: usize) -> Result<Self> {
        driver.major_version()?;
        let count = (unsafe { (driver.cuInit)(0) }.result())
            .and_then(|()| written(|count| unsafe { (driver.cuDeviceGetCount)(count) }));
        let count = match count {
            Ok(count) => count as usize,
            Err(Code::NO_DEVICE) => 0,
            Err(code) => return Err(Error::NoDriver(driver.describe(code))),
        };
        if ordinal >= count {
            return Err(Error::NoDevice { ordinal, count });
        }
        let failed = |code| Error::Device(driver.describe(code));
        let device = written(|device| unsafe { (driver.cuDeviceGet)(device, ordinal as i32) });
        let device = device.map_err(failed)?;
        let handle = written(|handle| unsafe { (driver.cuDevicePrimaryCtxRetain)(handle, device) });
        Ok(Self::new(driver, device, handle.map_err(failed)?, None))
    }

    pub fn adopt(driver: &'static Driver, owner: Arc<CudaContext>) -> Self {
        Self::new(driver, owner.cu_device(), owner.cu_ctx(), Some(owner))
    }

    fn new(
        driver: &'static Driver,
        device: sys::CUdevice,
        handle: sys::CUcontext,
        owner: Option<Arc<CudaContext>>,
    ) -> Self {
        let (handle, (sticky_error, pool, streams, idle_events)) =
            (handle as usize, Default::default());
        Self { driver, device, sticky_error, handle, owner, pool, streams, idle_events }
    }

    pub fn is(&self, other: &CudaContext) -> bool {
        self.handle == other.cu_ctx() as usize
    }

    pub fn call<T>(&self, call: impl FnOnce(&Driver) -> Result<T, Code>) -> Result<T> {
        before_exit(|| {
            let bound = unsafe { (self.driver.cuCtxSetCurrent)(self.handle as _) }.result();
            bound.and_then(|()| call(self.driver)).map_err(|code| {
                let description = self.driver.describe(code);
                if is_sticky(code) || self.keeps_failing_with(code) {
                    self.sticky_error.set(&description);
                }
                Error::Device(description)
            })
        })
    }

    /// A newer driver may have sticky errors that we do not know. Any call returns those again.
    fn keeps_failing_with(&self, code: Code) -> bool {
        code != Code::OUT_OF_MEMORY && self.driver.free_bytes() == Err(code)
    }

    /// As [`Self::call`], but if the driver runs out of memory, our pool returns what it keeps and
    /// the call is retried.
    pub fn call_reclaiming<T>(
        &self,
        mut call: impl FnMut(&Driver) -> Result<T, Code>,
    ) -> Result<T> {
        self.call(|driver| match call(driver) {
            Err(Code::OUT_OF_MEMORY) => self.trim_pool().and_then(|()| call(driver)),
            outcome => outcome,
        })
    }

    fn trim_pool(&self) -> Result<(), Code> {
        // The pool releases freed memory only once its stream has been synchronized.
        let streams = self.streams.lock().clone();
        for stream in streams {
            unsafe { (self.driver.cuStreamSynchronize)(stream.raw()) }.result()?;
        }
        unsafe { (self.driver.cuMemPoolTrimTo)(self.pool(), 0) }.result()
    }

    /// For releasing resources, where there is no one to return an error to.
    pub fn release(&self, release: impl FnOnce(&Driver) -> Code) {
        if let Err(error) = self.call(|driver| release(driver).result()) {
            log::debug!("while releasing a resource: {error}");
        }
    }

    pub fn attribute(&self, attribute: Attribute) -> Result<usize> {
        let value = self.call(|driver| {
            written(|value| unsafe { (driver.cuDeviceGetAttribute)(value, attribute, self.device) })
        });
        Ok(value? as usize)
    }

    pub fn pool(&self) -> sys::CUmemoryPool {
        self.pool as _
    }

    pub fn create_pool(&mut self) -> Result<()> {
        let mut properties = MaybeUninit::<sys::CUmemPoolProps>::zeroed();
        let properties = properties.as_mut_ptr();
        let location = [sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as i32, self.device];
        // SAFETY: these are the fields that cannot be zero.
        unsafe {
            (*properties).allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            // cudarc names the location's fields differently for different CUDA versions.
            (&raw mut (*properties).location).cast::<[i32; 2]>().write(location);
        }
        self.pool = self
            .call(|driver| written(|pool| unsafe { (driver.cuMemPoolCreate)(pool, properties) }))?
            as usize;
        // Keep freed memory: asking the driver again costs milliseconds.
        let mut threshold = u64::MAX;
        let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        self.call(|driver| {
            let threshold = (&raw mut threshold).cast();
            unsafe { (driver.cuMemPoolSetAttribute)(self.pool(), attribute, threshold) }.result()
        })
    }

    pub fn create_stream(&self, priority: Priority) -> Result<StreamId> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // A lower number goes first.
        let priority = -(priority as i32);
        let stream = self.call_reclaiming(|driver| {
            written(|stream| unsafe {
                (driver.cuStreamCreateWithPriority)(stream, flags, priority)
            })
        });
        let stream = StreamId(stream? as usize);
        self.streams.lock().push(stream);
        Ok(stream)
    }

    pub fn sleep_until_idle(&self, stream: StreamId) -> Result<()> {
        use sys::CUevent_flags::{CU_EVENT_BLOCKING_SYNC, CU_EVENT_DISABLE_TIMING};
        let flags = CU_EVENT_BLOCKING_SYNC as u32 | CU_EVENT_DISABLE_TIMING as u32;
        self.call_reclaiming(|driver| unsafe {
            let idle = self.idle_events.lock().pop();
            let event = match idle {
                Some(event) => event as sys::CUevent,
                None => written(|event| (driver.cuEventCreate)(event, flags))?,
            };
            let waited = ((driver.cuEventRecord)(event, stream.raw()).result())
                .and_then(|()| (driver.cuEventSynchronize)(event).result());
            self.idle_events.lock().push(event as usize);
            waited
        })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: no buffer, stream or module outlives this, and the driver finishes queued work.
        for stream in std::mem::take(self.streams.get_mut()) {
            self.release(|driver| unsafe { (driver.cuStreamDestroy_v2)(stream.raw()) });
        }
        for event in std::mem::take(self.idle_events.get_mut()) {
            self.release(|driver| unsafe { (driver.cuEventDestroy_v2)(event as _) });
        }
        if self.pool != 0 {
            self.release(|driver| unsafe { (driver.cuMemPoolDestroy)(self.pool()) });
        }
        if self.owner.is_none() {
            // Not through `release`: a context that is lost must go too.
            let release = self.driver.cuDevicePrimaryCtxRelease_v2;
            _ = before_exit(|| Ok(unsafe { release(self.device) }));
        }
    }
}
