//! The inputs and outputs of bulk calls, and how they reach the device.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, Float32Array, Float64Array, Int32Array, Int64Array, UInt32Array, UInt64Array,
};
use arrow::buffer::NullBuffer;
use bytemuck::Pod;
use cudarc::driver::{
    CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop,
};

use crate::device::{Buffer, Stream, StreamOrderGuard};
use crate::error::{Error, Result};

mod sealed {
    use super::{Arc, CudaStream, NullBuffer, SyncOnDrop};

    pub struct OnDevice<'a> {
        pub address: u64,
        pub len: usize,
        pub stream: &'a Arc<CudaStream>,
        /// Tells cudarc of the use when dropped.
        pub _access: SyncOnDrop<'a>,
    }

    pub enum Location<'a, Host> {
        Host(Host),
        Device(OnDevice<'a>),
    }

    pub type Source<'a, T> = Location<'a, (&'a [T], Option<&'a NullBuffer>)>;

    pub trait Readable<T> {
        #[doc(hidden)]
        fn source(&self) -> Source<'_, T>;
    }

    pub trait Writable<T> {
        #[doc(hidden)]
        fn target(&mut self) -> Location<'_, &mut [T]>;
    }
}

use sealed::{Location, OnDevice, Readable, Source, Writable};

/// What a bulk call reads: a slice, array or `Vec` of `T`, an Arrow array, or a cudarc buffer.
///
/// A cudarc buffer is not copied, and the call is ordered on that buffer's stream.
pub trait Input<T>: Readable<T> {}

impl<T, I: Readable<T> + ?Sized> Input<T> for I {}

/// What a bulk call writes: a slice, array or `Vec` of `T`, or a cudarc buffer.
///
/// A `Vec` is not resized. A cudarc buffer is written in place, in the order of its stream.
pub trait Output<T>: Writable<T> {}

impl<T, O: Writable<T> + ?Sized> Output<T> for O {}

macro_rules! on_host {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> Readable<T> for $type {
            fn source(&self) -> Source<'_, T> {
                Location::Host((self, None))
            }
        }
        impl<$($generics)*> Writable<T> for $type {
            fn target(&mut self) -> Location<'_, &mut [T]> {
                Location::Host(self)
            }
        }
    )*};
}
on_host!([T] [T], [T, const N: usize] [T; N], [T] Vec<T>);

// One array type for each native type, so that `column.as_primitive()` can be inferred.
macro_rules! in_arrow {
    ($($native:ty: $array:ty),*) => {$(
        impl Readable<$native> for $array {
            fn source(&self) -> Source<'_, $native> {
                Location::Host((self.values(), self.nulls().filter(|nulls| nulls.null_count() > 0)))
            }
        }
    )*};
}
in_arrow!(i32: Int32Array, i64: Int64Array, u32: UInt32Array, u64: UInt64Array);
in_arrow!(f32: Float32Array, f64: Float64Array);

impl<T, I: Readable<T> + ?Sized> Readable<T> for &I {
    fn source(&self) -> Source<'_, T> {
        (**self).source()
    }
}

macro_rules! on_device {
    (read: $($read:ty),*; write: $($write:ty),*) => {
        $(impl<T> Readable<T> for $read {
            fn source(&self) -> Source<'_, T> {
                let stream = DeviceSlice::stream(self);
                let (address, _access) = self.device_ptr(stream);
                Location::Device(OnDevice { address, len: self.len(), stream, _access })
            }
        })*
        $(impl<T> Writable<T> for $write {
            fn target(&mut self) -> Location<'_, &mut [T]> {
                // SAFETY: taking the address does not touch the buffer's handle on its stream,
                // and the result borrows the buffer.
                let stream = unsafe { &*std::ptr::from_ref(DeviceSlice::stream(self)) };
                let len = self.len();
                let (address, _access) = self.device_ptr_mut(stream);
                Location::Device(OnDevice { address, len, stream, _access })
            }
        })*
    };
}
on_device!(read: CudaSlice<T>, CudaView<'_, T>, CudaViewMut<'_, T>; write: CudaSlice<T>, CudaViewMut<'_, T>);

/// A caller's device buffer, for use on a stream of ours.
struct Borrowed<'a> {
    /// Dropped first, so that the buffer's stream waits before cudarc records the use.
    _order: StreamOrderGuard,
    buffer: OnDevice<'a>,
}

impl<'a> Borrowed<'a> {
    fn new(stream: &Stream, buffer: OnDevice<'a>) -> Result<Self> {
        let _order = stream.order_with(&Stream::adopt(stream.gpu(), buffer.stream)?)?;
        Ok(Self { _order, buffer })
    }
}

/// An input, for kernels that are queued on one stream while this lives.
pub(super) struct Reader<'a, T> {
    stream: Stream,
    host: &'a [T],
    nulls: Option<&'a NullBuffer>,
    device: Option<Borrowed<'a>>,
}

/// Some rows of an input, on the device.
pub(super) struct Rows {
    pub address: u64,
    /// A byte for each row, or empty if none is NULL.
    pub validity: Buffer,
    _copy: Buffer,
}

impl<'a, T: Pod> Reader<'a, T> {
    pub fn new(stream: &Stream, input: &'a (impl Input<T> + ?Sized)) -> Result<Self> {
        let ((host, nulls), device) = match input.source() {
            Location::Host(host) => (host, None),
            Location::Device(buffer) => ((&[][..], None), Some(Borrowed::new(stream, buffer)?)),
        };
        Ok(Self { stream: stream.clone(), host, nulls, device })
    }

    /// `what` names an item in the error.
    pub fn without_nulls(self, what: &str) -> Result<Self> {
        match self.nulls.and_then(|nulls| nulls.iter().position(|valid| !valid)) {
            Some(row) => Err(Error::InvalidInput(format!("the {what} at index {row} is NULL"))),
            None => Ok(self),
        }
    }

    pub fn keys(stream: &Stream, keys: &'a (impl Input<T> + ?Sized)) -> Result<Self> {
        Self::new(stream, keys)?.without_nulls("key")
    }

    pub fn values(
        stream: &Stream,
        values: &'a (impl Input<T> + ?Sized),
        keys: usize,
    ) -> Result<Self> {
        let values = Self::new(stream, values)?;
        match values.len() {
            len if len == keys => Ok(values),
            len => Err(Error::InvalidInput(format!("{keys} keys, but {len} values"))),
        }
    }

    pub fn len(&self) -> usize {
        self.device.as_ref().map_or(self.host.len(), |device| device.buffer.len)
    }

    /// The device memory that [`Self::rows`] takes for each.
    pub fn row_bytes(&self) -> usize {
        if self.device.is_some() { 0 } else { size_of::<T>() + usize::from(self.nulls.is_some()) }
    }

    pub fn all(&self) -> Result<Rows> {
        self.rows(0..self.len())
    }

    pub fn rows(&self, rows: Range<usize>) -> Result<Rows> {
        assert!(rows.end <= self.len());
        let nulls = self.nulls.map(|nulls| nulls.slice(rows.start, rows.len()));
        let validity: Vec<u8> = nulls.iter().flatten().map(u8::from).collect();
        let validity = Buffer::from_slice(&self.stream, &validity)?;
        let copy =
            Buffer::from_slice(&self.stream, self.host.get(rows.clone()).unwrap_or_default())?;
        let address = match &self.device {
            Some(device) => device.buffer.address + (rows.start * size_of::<T>()) as u64,
            None => copy.address(),
        };
        Ok(Rows { address, validity, _copy: copy })
    }
}

/// An output, for kernels that are queued on one stream while this lives.
pub(super) struct Writer<'a, T> {
    stream: Stream,
    host: &'a mut [T],
    device: Option<Borrowed<'a>>,
}

/// Where to write some rows of an output, until [`Writer::finish`].
pub(super) struct Target {
    pub address: u64,
    rows: Range<usize>,
    staged: Option<Buffer>,
}

impl<'a, T: Pod> Writer<'a, T> {
    /// The output must be able to hold `count` items.
    pub fn new(
        stream: &Stream,
        output: &'a mut (impl Output<T> + ?Sized),
        count: usize,
    ) -> Result<Self> {
        let (host, device) = match output.target() {
            Location::Host(host) => (host, None),
            Location::Device(buffer) => (&mut [][..], Some(Borrowed::new(stream, buffer)?)),
        };
        let writer = Self { stream: stream.clone(), host, device };
        match writer.len() {
            len if len >= count => Ok(writer),
            len => Err(Error::InvalidInput(format!("{count} results, but room for {len}"))),
        }
    }

    pub fn len(&self) -> usize {
        self.device.as_ref().map_or(self.host.len(), |device| device.buffer.len)
    }

    /// The device memory that [`Self::rows`] takes for each.
    pub fn row_bytes(&self) -> usize {
        if self.device.is_some() { 0 } else { size_of::<T>() }
    }

    pub fn rows(&self, rows: Range<usize>) -> Result<Target> {
        assert!(rows.end <= self.len());
        if let Some(device) = &self.device {
            let address = device.buffer.address + (rows.start * size_of::<T>()) as u64;
            return Ok(Target { address, rows, staged: None });
        }
        let staged = Buffer::of::<T>(&self.stream, rows.len())?;
        Ok(Target { address: staged.address(), rows, staged: Some(staged) })
    }

    /// Where to read and write all the items.
    pub fn contents(&self) -> Result<Target> {
        let mut target = self.rows(0..self.len())?;
        target.staged.as_mut().map_or(Ok(()), |staged| staged.write(self.host))?;
        Ok(target)
    }

    pub fn finish(&mut self, target: Target) -> Result<()> {
        target.staged.map_or(Ok(()), |staged| staged.read_into(&mut self.host[target.rows]))
    }

    /// Writes the first `count` items of `source` to `output`.
    pub fn copy(
        stream: &Stream,
        source: &Buffer,
        count: usize,
        output: &'a mut (impl Output<T> + ?Sized),
    ) -> Result<()> {
        let writer = Self::new(stream, output, count)?;
        match &writer.device {
            // SAFETY: it is long enough, and is on the source's stream.
            Some(device) => unsafe {
                source.copy_to(device.buffer.address, count * size_of::<T>())
            },
            None => source.read_into(&mut writer.host[..count]),
        }
    }
}
