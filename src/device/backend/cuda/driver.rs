//! The functions of NVIDIA's driver.
//!
//! cudarc's bindings return a Rust enum, so a code from a newer driver is undefined behaviour there.
//! These return a number.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::LazyLock;

use cudarc::driver::sys::{self, *};

use crate::error::{Error, Result};

const OLDEST_MAJOR: i32 = 12;

/// A `CUresult` from any version of the driver.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(transparent)]
#[must_use]
pub struct Code(pub u32);

impl Code {
    pub const SUCCESS: Self = Self(CUresult::CUDA_SUCCESS as u32);
    pub const OUT_OF_MEMORY: Self = Self(CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32);
    pub const NO_DEVICE: Self = Self(CUresult::CUDA_ERROR_NO_DEVICE as u32);
    pub const NOT_FOUND: Self = Self(CUresult::CUDA_ERROR_NOT_FOUND as u32);

    pub fn result(self) -> Result<(), Self> {
        if self == Self::SUCCESS { Ok(()) } else { Err(self) }
    }
}

/// The result of a function that writes it through a pointer.
pub fn written<T: Default>(call: impl FnOnce(&mut T) -> Code) -> Result<T, Code> {
    let mut value = T::default();
    call(&mut value).result().map(|()| value)
}

type Describe = unsafe extern "C" fn(Code, *mut *const c_char) -> Code;

pub fn none_if_out_of_memory<T>(allocation: Result<T, Code>) -> Result<Option<T>, Code> {
    match allocation {
        Err(Code::OUT_OF_MEMORY) => Ok(None),
        allocation => allocation.map(Some),
    }
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct Driver {
            pub cuGetErrorName: Describe,
            pub cuGetErrorString: Describe,
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> Code,)*
        }

        // The parameters are those that cudarc generated from cuda.h.
        $(const _: unsafe fn($($parameter),*) -> CUresult = sys::$name;)*

        impl Driver {
            /// # Safety
            /// The driver is present.
            unsafe fn load() -> Result<Self, String> {
                // SAFETY: the caller's promise, and each field has its function's type.
                unsafe {
                    Ok(Self {
                        cuGetErrorName: function("cuGetErrorName")?,
                        cuGetErrorString: function("cuGetErrorString")?,
                        $($name: function(stringify!($name))?,)*
                    })
                }
            }

            /// For a test to replace some functions of. The others succeed, and do nothing.
            #[cfg(test)]
            #[allow(non_snake_case)]
            pub const IDLE: Self = {
                extern "C" fn describe(_: Code, _: *mut *const c_char) -> Code {
                    Code::NOT_FOUND
                }
                $(extern "C" fn $name($(_: $parameter),*) -> Code {
                    Code::SUCCESS
                })*
                Self { cuGetErrorName: describe, cuGetErrorString: describe, $($name,)* }
            };
        }
    };
}

functions! {
    cuCtxSetCurrent(CUcontext);
    cuDeviceGet(*mut CUdevice, c_int);
    cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, CUdevice);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGetName(*mut c_char, c_int, CUdevice);
    cuDevicePrimaryCtxRelease_v2(CUdevice);
    cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice);
    cuDriverGetVersion(*mut c_int);
    cuEventCreate(*mut CUevent, c_uint);
    cuEventDestroy_v2(CUevent);
    cuEventRecord(CUevent, CUstream);
    cuEventSynchronize(CUevent);
    cuFuncGetAttribute(*mut c_int, CUfunction_attribute, CUfunction);
    cuFuncSetAttribute(CUfunction, CUfunction_attribute, c_int);
    cuInit(c_uint);
    cuLaunchKernel(
        CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream,
        *mut *mut c_void, *mut *mut c_void
    );
    cuMemAllocFromPoolAsync(*mut CUdeviceptr, usize, CUmemoryPool, CUstream);
    cuMemFreeAsync(CUdeviceptr, CUstream);
    cuMemFreeHost(*mut c_void);
    cuMemGetInfo_v2(*mut usize, *mut usize);
    cuMemHostAlloc(*mut *mut c_void, usize, c_uint);
    cuMemHostRegister_v2(*mut c_void, usize, c_uint);
    cuMemHostUnregister(*mut c_void);
    cuMemPoolCreate(*mut CUmemoryPool, *const CUmemPoolProps);
    cuMemPoolDestroy(CUmemoryPool);
    cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, *mut c_void);
    cuMemPoolTrimTo(CUmemoryPool, usize);
    cuMemcpyAsync(CUdeviceptr, CUdeviceptr, usize, CUstream);
    cuMemsetD8Async(CUdeviceptr, u8, usize, CUstream);
    cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char);
    cuModuleLoadData(*mut CUmodule, *const c_void);
    cuModuleUnload(CUmodule);
    cuStreamCreateWithPriority(*mut CUstream, c_uint, c_int);
    cuStreamDestroy_v2(CUstream);
    cuStreamSynchronize(CUstream);
    cuStreamWaitEvent(CUstream, CUevent, c_uint);
}

/// # Safety
/// The driver is present, and `F` is the function's type.
unsafe fn function<F: Copy>(name: &str) -> Result<F, String> {
    // SAFETY: the caller's promise, and cudarc never unloads the library.
    let symbol = unsafe { culib().get::<F>(name) };
    symbol.map(|symbol| *symbol).map_err(|_| too_old(&format!("it lacks {name}")))
}

fn too_old(sign: &str) -> String {
    format!("{sign}, and CUDA {OLDEST_MAJOR} or later is needed. Update it")
}

// SAFETY, for each call below: the driver writes one value of the type that it is given.
impl Driver {
    pub fn get() -> Result<&'static Self> {
        static DRIVER: LazyLock<Result<Driver, String>> = LazyLock::new(|| {
            // SAFETY: this loads NVIDIA's own library. Without the check, cudarc would panic.
            if !unsafe { is_culib_present() } {
                return Err("libcuda was not found. Install the driver for CUDA 12 or later".into());
            }
            unsafe { Driver::load() }
        });
        DRIVER.as_ref().map_err(|reason| Error::NoDriver(reason.clone()))
    }

    /// The major version of CUDA that the driver supports. It is an error if that is too old.
    pub fn major_version(&self) -> Result<i32> {
        let version = written(|version| unsafe { (self.cuDriverGetVersion)(version) });
        match version.map_err(|code| Error::NoDriver(self.describe(code)))? / 1000 {
            major if major >= OLDEST_MAJOR => Ok(major),
            major => Err(Error::NoDriver(too_old(&format!("it supports CUDA {major}")))),
        }
    }

    pub fn free_bytes(&self) -> Result<usize, Code> {
        written(|free| unsafe { (self.cuMemGetInfo_v2)(free, &mut 0) })
    }

    pub fn describe(&self, code: Code) -> String {
        let ask = |describe: Describe| {
            let mut text = ptr::null();
            unsafe { describe(code, &mut text) }.result().ok()?;
            // SAFETY: on success, it is one of the driver's constant strings.
            Some(unsafe { CStr::from_ptr(text) }.to_string_lossy())
        };
        match (ask(self.cuGetErrorString), ask(self.cuGetErrorName)) {
            (Some(text), Some(name)) => format!("{text} ({name})"),
            _ => format!("CUDA error {}", code.0),
        }
    }
}
