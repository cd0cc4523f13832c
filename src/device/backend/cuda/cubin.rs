//! Compiled kernels on a real GPU.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys::{CUdevice_attribute, CUfunction, CUfunction_attribute::*};
use parking_lot::Mutex;

use super::context::Context;
use super::driver::{Code, written};
use crate::device::backend::{Launch, LoadedModule, StreamId};
use crate::error::{Error, Result};

/// A kernel must opt in to more shared memory than this, static and dynamic together.
const DEFAULT_SHARED_BYTES: usize = 48 << 10;

pub struct Cubin {
    context: Arc<Context>,
    module: usize,
    max_shared_bytes: usize,
    kernels: Mutex<HashMap<String, Function>>,
}

struct Function {
    handle: usize,
    static_shared_bytes: usize,
    /// The dynamic shared memory that it may be launched with.
    allowed_bytes: usize,
}

// SAFETY, for each driver call below: the module is loaded as long as `self` lives.
impl Cubin {
    /// # Safety
    /// `image` is a cubin.
    pub unsafe fn load(context: &Arc<Context>, image: &[u8]) -> Result<Self> {
        let max_shared_bytes = context
            .attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        let module = context.call_reclaiming(|driver| {
            written(|module| unsafe { (driver.cuModuleLoadData)(module, image.as_ptr().cast()) })
        })? as usize;
        Ok(Self {
            context: Arc::clone(context),
            module,
            max_shared_bytes,
            kernels: Mutex::default(),
        })
    }

    /// The driver may load a kernel's code only now.
    fn find(&self, name: &str) -> Result<Function> {
        let missing = || Error::Compile(format!("no kernel is named {name}"));
        let c_name = CString::new(name).map_err(|_| missing())?;
        let handle = self.context.call_reclaiming(|driver| {
            let module = self.module as _;
            match written(|to| unsafe { (driver.cuModuleGetFunction)(to, module, c_name.as_ptr()) })
            {
                Err(Code::NOT_FOUND) => Ok(None),
                handle => handle.map(Some),
            }
        });
        let handle = handle?.ok_or_else(missing)?;
        let static_shared_bytes = self.context.call_reclaiming(|driver| {
            let attribute = CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES;
            written(|bytes| unsafe { (driver.cuFuncGetAttribute)(bytes, attribute, handle) })
        })? as usize;
        let allowed_bytes = DEFAULT_SHARED_BYTES.saturating_sub(static_shared_bytes);
        Ok(Function { handle: handle as usize, static_shared_bytes, allowed_bytes })
    }

    /// Finds the launch's kernel, and raises its limit on shared memory if need be.
    fn prepare(&self, launch: &Launch) -> Result<CUfunction> {
        let mut kernels = self.kernels.lock();
        if !kernels.contains_key(launch.kernel) {
            kernels.insert(launch.kernel.into(), self.find(launch.kernel)?);
        }
        let kernel = kernels.get_mut(launch.kernel).expect("it was just found");
        let (handle, bytes) = (kernel.handle as _, launch.grid.shared_bytes);
        // It only rises, since another thread may be about to launch with more.
        if bytes > kernel.allowed_bytes {
            launch.check_shared_memory(kernel.static_shared_bytes, self.max_shared_bytes)?;
            self.context.call_reclaiming(|driver| {
                let attribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                unsafe { (driver.cuFuncSetAttribute)(handle, attribute, bytes as i32) }.result()
            })?;
            kernel.allowed_bytes = bytes;
        }
        Ok(handle)
    }
}

impl LoadedModule for Cubin {
    unsafe fn launch(&self, stream: StreamId, launch: &Launch) -> Result<()> {
        let (kernel, grid, stream) = (self.prepare(launch)?, launch.grid, stream.raw());
        let [blocks, threads, shared] =
            [grid.blocks, grid.block_threads, grid.shared_bytes].map(|count| count as u32);
        let mut arguments: Vec<_> =
            launch.arguments.iter().map(|bytes| bytes.as_ptr() as *mut c_void).collect();
        let (arguments, extra) = (arguments.as_mut_ptr(), ptr::null_mut());
        self.context.call_reclaiming(|driver| {
            let launch = driver.cuLaunchKernel;
            // SAFETY: the caller vouches for the arguments.
            unsafe { launch(kernel, blocks, 1, 1, threads, 1, 1, shared, stream, arguments, extra) }
                .result()
        })
    }
}

impl Drop for Cubin {
    fn drop(&mut self) {
        // SAFETY: unloading waits for the module's running kernels.
        self.context.release(|driver| unsafe { (driver.cuModuleUnload)(self.module as _) });
    }
}
