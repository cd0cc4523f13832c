//! The inputs and outputs of bulk calls, and how they reach the device.

use std::ops::{Deref, Range};
use std::sync::Arc;

use arrow::buffer::NullBuffer;
use bytemuck::Pod;
use cudarc::driver::{
    CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop,
};

use crate::device::{Buffer, Stream, StreamOrderGuard};
use crate::error::{Error, Result};

pub(super) mod sealed {
    use super::{Arc, CudaStream, NullBuffer, SyncOnDrop};

    pub struct OnDevice<'a> {
        pub address: u64,
        pub len: usize,
        pub stream: &'a Arc<CudaStream>,
        /// Tells cudarc of the use when dropped.
        pub _access: SyncOnDrop<'a>,
    }

    pub enum Location<'a, Host> {
        Host(Host, Option<&'a NullBuffer>),
        Device(OnDevice<'a>),
    }

    pub trait Readable<T> {
        #[doc(hidden)]
        fn source(&self) -> Location<'_, &[T]>;
    }

    pub trait Writable<T> {
        #[doc(hidden)]
        fn target(&mut self) -> Location<'_, &mut [T]>;
    }
}

use sealed::{Location, OnDevice, Readable, Writable};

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
            fn source(&self) -> Location<'_, &[T]> {
                Location::Host(self, None)
            }
        }
        impl<$($generics)*> Writable<T> for $type {
            fn target(&mut self) -> Location<'_, &mut [T]> {
                Location::Host(self, None)
            }
        }
    )*};
}
on_host!([T] [T], [T, const N: usize] [T; N], [T] Vec<T>);

impl<T, I: Readable<T> + ?Sized> Readable<T> for &I {
    fn source(&self) -> Location<'_, &[T]> {
        (**self).source()
    }
}

impl<T, O: Writable<T> + ?Sized> Writable<T> for &mut O {
    fn target(&mut self) -> Location<'_, &mut [T]> {
        (**self).target()
    }
}

macro_rules! on_device {
    (read: $($read:ty),*; write: $($write:ty),*) => {
        $(impl<T> Readable<T> for $read {
            fn source(&self) -> Location<'_, &[T]> {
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

/// A caller's input or output, for kernels that are queued on one stream while this lives.
pub(super) struct Operand<'a, Slice> {
    stream: Stream,
    /// Empty if the items are on the device.
    host: Slice,
    nulls: Option<&'a NullBuffer>,
    /// The guard is dropped first, so that the buffer's stream waits before cudarc records the use.
    device: Option<(StreamOrderGuard, OnDevice<'a>)>,
}

pub(super) type Reader<'a, T> = Operand<'a, &'a [T]>;
pub(super) type Writer<'a, T> = Operand<'a, &'a mut [T]>;

impl<'a, T, Slice: Deref<Target = [T]> + Default> Operand<'a, Slice> {
    fn at(stream: &Stream, location: Location<'a, Slice>) -> Result<Self> {
        let (host, nulls, device) = match location {
            Location::Host(host, nulls) => (host, nulls, None),
            Location::Device(buffer) => {
                let order = stream.order_with(&Stream::adopt(stream.gpu(), buffer.stream)?)?;
                (Slice::default(), None, Some((order, buffer)))
            }
        };
        Ok(Self { stream: stream.clone(), host, nulls, device })
    }

    pub fn len(&self) -> usize {
        self.device.as_ref().map_or(self.host.len(), |(_, buffer)| buffer.len)
    }

    /// The device memory that `rows` takes for each.
    pub fn row_bytes(&self) -> usize {
        if self.device.is_some() { 0 } else { size_of::<T>() + usize::from(self.nulls.is_some()) }
    }

    /// `None` if the rows are on the host.
    fn address_of(&self, rows: &Range<usize>) -> Option<u64> {
        assert!(rows.end <= self.len());
        let (_, buffer) = self.device.as_ref()?;
        Some(buffer.address + (rows.start * size_of::<T>()) as u64)
    }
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
        Self::at(stream, input.source())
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

    pub fn all(&self) -> Result<Rows> {
        self.rows(0..self.len())
    }

    pub fn rows(&self, rows: Range<usize>) -> Result<Rows> {
        let in_place = self.address_of(&rows);
        let nulls = self.nulls.map(|nulls| nulls.slice(rows.start, rows.len()));
        let validity: Vec<u8> = nulls.iter().flatten().map(u8::from).collect();
        let validity = Buffer::from_slice(&self.stream, &validity)?;
        let copy = Buffer::from_slice(&self.stream, self.host.get(rows).unwrap_or_default())?;
        Ok(Rows { address: in_place.unwrap_or(copy.address()), validity, _copy: copy })
    }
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
        let writer = Self::at(stream, output.target())?;
        match writer.len() {
            len if len >= count => Ok(writer),
            len => Err(Error::InvalidInput(format!("{count} results, but room for {len}"))),
        }
    }

    pub fn rows(&self, rows: Range<usize>) -> Result<Target> {
        if let Some(address) = self.address_of(&rows) {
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
        match writer.address_of(&(0..count)) {
            // SAFETY: it is long enough, and is on the source's stream.
            Some(address) => unsafe { source.copy_to(address, count * size_of::<T>()) },
            None => source.read_into(&mut writer.host[..count]),
        }
    }
}
