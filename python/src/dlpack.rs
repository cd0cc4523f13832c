//! DLPack, by which CuPy and PyTorch lend an array's memory.

use std::ffi::{CStr, c_void};
use std::sync::Arc;
use std::{ptr, slice};

use datafusion_cuda::cudarc::driver::{CudaSlice, CudaStream};
use datafusion_cuda::{Input, Output, Result};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule};

use crate::errors::invalid;

/// The capsule of all versions. A read-only array is not lent in one.
const CAPSULE_NAME: &CStr = c"dltensor";

// The values of `DLDeviceType`.
const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_PINNED: i32 = 3;
const CUDA_MANAGED: i32 = 13;

/// `DLTensor`, with which the capsule's `DLManagedTensor` starts.
#[repr(C)]
struct RawTensor {
    data: *mut c_void,
    device: [i32; 2],
    dimensions: i32,
    item: ItemType,
    shape: *const i64,
    /// In items. Null if there are no gaps.
    strides: *const i64,
    byte_offset: u64,
}

/// `DLDataType`.
#[repr(C)]
#[derive(Clone, Copy)]
struct ItemType {
    code: u8,
    bits: u8,
    lanes: u16,
}

impl ItemType {
    /// NumPy's name for it.
    fn name(self) -> String {
        match (self.code, self.lanes) {
            (0, 1) => format!("int{}", self.bits),
            (1, 1) => format!("uint{}", self.bits),
            (2, 1) => format!("float{}", self.bits),
            (6, 1) => "bool".into(),
            _ => "another type".into(),
        }
    }
}

/// A contiguous array of one dimension, on the host or on the GPU of `stream`.
pub struct Tensor {
    address: u64,
    len: usize,
    bytes: u64,
    stream: Option<Arc<CudaStream>>,
    /// It is never marked as used, so dropping it gives the array back.
    _capsule: Py<PyCapsule>,
}

impl Tensor {
    /// `stream` is made to wait for the work that the array's library has queued. `argument` names
    /// the array in errors.
    pub fn borrow(
        array: &Bound<PyAny>,
        argument: &str,
        item_type: &str,
        stream: Option<&Arc<CudaStream>>,
    ) -> PyResult<Self> {
        let refuse = |cause: String| Err(invalid(argument, cause));
        if !array.hasattr("__dlpack__")? {
            return refuse(format!("expected an array, not {}", array.get_type().name()?));
        }
        let (kind, ordinal): (i32, usize) = array.call_method0("__dlpack_device__")?.extract()?;
        let stream = match kind {
            CPU | CUDA_PINNED => None,
            CUDA | CUDA_MANAGED => match stream {
                Some(stream) if stream.context().ordinal() == ordinal => Some(Arc::clone(stream)),
                _ => return refuse(format!("it is on cuda:{ordinal}, and the table is not")),
            },
            _ => return refuse("it is on a device that is not CUDA's".into()),
        };
        let handle = stream.as_ref().map(|stream| stream.cu_stream() as usize);
        let options = [("stream", handle)].into_py_dict(array.py())?;
        let capsule = array.call_method("__dlpack__", (), Some(&options))?;
        let capsule = capsule.cast_into::<PyCapsule>()?;
        // SAFETY: a capsule of that name holds a tensor.
        let raw: &RawTensor =
            unsafe { capsule.pointer_checked(Some(CAPSULE_NAME))?.cast().as_ref() };

        if raw.item.name() != item_type {
            return refuse(format!("expected {item_type}, not {}", raw.item.name()));
        }
        if raw.dimensions != 1 {
            return refuse(format!("expected one dimension, not {}", raw.dimensions));
        }
        // SAFETY: each has a number for the one dimension.
        let (len, stride) =
            unsafe { (*raw.shape as u64, raw.strides.as_ref().map_or(1, |it| *it)) };
        let (address, width) = (raw.data as u64 + raw.byte_offset, u64::from(raw.item.bits / 8));
        if len > 1 && stride != 1 || !address.is_multiple_of(width) {
            return refuse("expected a contiguous and aligned array. Pass a copy".into());
        }
        let (len, bytes) = (len as usize, len * width);
        Ok(Self { address, len, bytes, stream, _capsule: capsule.unbind() })
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| it.address..it.address + it.bytes);
        ours.start.max(theirs.start) < ours.end.min(theirs.end)
    }

    /// `T` is the type that it was borrowed as.
    pub fn read<T, U>(&self, call: impl FnOnce(&dyn Input<T>) -> Result<U>) -> Result<U> {
        match self.on_device() {
            Some(items) => call(items.0.as_ref().expect("it is there until it is dropped")),
            // SAFETY: the capsule keeps them.
            None => call(&unsafe { slice::from_raw_parts(self.on_host(), self.len) }),
        }
    }

    /// As [`Self::read`]. Nothing else that is in use may overlap it.
    pub fn write<T, U>(&mut self, call: impl FnOnce(&mut dyn Output<T>) -> Result<U>) -> Result<U> {
        match self.on_device() {
            Some(mut items) => call(items.0.as_mut().expect("it is there until it is dropped")),
            // SAFETY: the capsule keeps them.
            None => call(&mut unsafe { slice::from_raw_parts_mut(self.on_host(), self.len) }),
        }
    }

    /// An empty array may have no address.
    fn on_host<T>(&self) -> *mut T {
        if self.len == 0 { ptr::dangling_mut() } else { self.address as *mut T }
    }

    fn on_device<T>(&self) -> Option<Lent<T>> {
        assert_eq!(self.bytes, (self.len * size_of::<T>()) as u64);
        // SAFETY: the capsule keeps them, and `Lent` does not free them.
        Some(Lent(Some(unsafe {
            self.stream.as_ref()?.upgrade_device_ptr(self.address, self.len)
        })))
    }
}

/// A buffer that is another library's to free.
struct Lent<T>(Option<CudaSlice<T>>);

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        self.0.take().map(CudaSlice::leak);
    }
}
