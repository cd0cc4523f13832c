//! The types that a table is made of, and the inputs it takes.

use arrow::array::{Array, ArrowPrimitiveType, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowNativeType, Int32Type, Int64Type, UInt32Type, UInt64Type};

pub(super) mod sealed {
    use super::NullBuffer;

    /// Something that the kernels know by name.
    pub trait Named {
        const CUDA_NAME: &'static str;
    }

    /// How a bulk insert reaches the right value for a key that occurs more than once.
    #[derive(Clone, Copy)]
    pub enum Passes {
        /// Merge each pair as it is inserted.
        One,
        /// Insert the keys, then apply the values in place.
        KeysThenValues,
        /// Insert, then let each key's last row write its value.
        LastRowWins,
    }

    pub trait Reduces: Named {
        const PASSES: Passes;
    }

    pub trait HostValues<T> {
        fn host_values(&self) -> (&[T], Option<&NullBuffer>);
    }
}

use sealed::{HostValues, Named, Passes, Reduces};

/// A type that a table can hold as its values: `i32`, `i64`, `u32` or `u64`.
pub trait Value: Named + ArrowNativeType + bytemuck::Pod {
    /// The Arrow type that holds it.
    type Arrow: ArrowPrimitiveType<Native = Self>;
}

/// A type that a table can hold as its keys: `i32`, `i64`, `u32` or `u64`. No key is reserved.
pub trait Key: Value {}

macro_rules! integers {
    ($($native:ident: $arrow:ty),*) => {$(
        impl Named for $native {
            const CUDA_NAME: &'static str = stringify!($native);
        }
        impl Value for $native {
            type Arrow = $arrow;
        }
        impl Key for $native {}
    )*};
}
integers!(i32: Int32Type, i64: Int64Type, u32: UInt32Type, u64: UInt64Type);

/// How the values given for one key become one: [`Sum`], [`Replace`] or [`Min`].
pub trait Reduction: Reduces {}

/// Where a key goes when its bucket is full: [`RobinHood`] or [`Linear`].
pub trait Policy: Named {}

macro_rules! markers {
    ($($(#[$doc:meta])* $name:ident: $role:ident $(, $passes:ident)?;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;
        impl Named for $name {
            const CUDA_NAME: &'static str = stringify!($name);
        }
        $(impl Reduces for $name {
            const PASSES: Passes = Passes::$passes;
        })?
        impl $role for $name {}
    )*};
}
markers! {
    /// Adds the values, wrapping on overflow.
    Sum: Reduction, KeysThenValues;
    /// Keeps the last value in input order.
    Replace: Reduction, LastRowWins;
    /// Keeps the least value.
    Min: Reduction, One;
    /// Keys far from home displace keys near it: short probes and early misses at high load.
    RobinHood: Policy;
    /// Keys take the first free slot and stay there.
    Linear: Policy;
}

/// Keys or values for a bulk call: a slice, array or `Vec` of `T`, or an Arrow array.
pub trait Input<T>: HostValues<T> {}

impl<T, I: HostValues<T> + ?Sized> Input<T> for I {}

impl<T> HostValues<T> for [T] {
    fn host_values(&self) -> (&[T], Option<&NullBuffer>) {
        (self, None)
    }
}

impl<T, const N: usize> HostValues<T> for [T; N] {
    fn host_values(&self) -> (&[T], Option<&NullBuffer>) {
        (self, None)
    }
}

impl<T> HostValues<T> for Vec<T> {
    fn host_values(&self) -> (&[T], Option<&NullBuffer>) {
        (self, None)
    }
}

impl<T: Value> HostValues<T> for PrimitiveArray<T::Arrow> {
    fn host_values(&self) -> (&[T], Option<&NullBuffer>) {
        (self.values(), self.nulls().filter(|nulls| nulls.null_count() > 0))
    }
}

impl<T, I: HostValues<T> + ?Sized> HostValues<T> for &I {
    fn host_values(&self) -> (&[T], Option<&NullBuffer>) {
        (**self).host_values()
    }
}
