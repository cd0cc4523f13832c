//! The types that a table is made of, and the inputs it takes.

use arrow::array::{Array, Int32Array, Int64Array, UInt32Array, UInt64Array};
use arrow::buffer::NullBuffer;

/// Not part of the API: only this crate can implement these, and only it should call them.
pub(super) mod sealed {
    use super::NullBuffer;

    /// Something that the kernels know by name.
    pub trait Named {
        #[doc(hidden)]
        const CUDA_NAME: &'static str;
    }

    /// A key or value, which results bring back in the array `A`.
    pub trait Element<A>: Named + bytemuck::Pod {
        #[doc(hidden)]
        fn array(values: Vec<Self>, nulls: Option<NullBuffer>) -> A;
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
        #[doc(hidden)]
        const PASSES: Passes;
    }

    pub trait HostValues<T> {
        #[doc(hidden)]
        fn host_values(&self) -> (&[T], Option<&NullBuffer>);
    }
}

use sealed::{Element, HostValues, Named, Passes, Reduces};

/// A type that a table can hold as its keys: `i32`, `i64`, `u32` or `u64`. No key is reserved.
pub trait Key: Element<Self::Array> {
    /// The Arrow array of such keys.
    type Array: Array;
}

/// A type that a table can hold as its values: `i32`, `i64`, `u32` or `u64`.
pub trait Value: Element<Self::Array> {
    /// The Arrow array of such values.
    type Array: Array;
}

macro_rules! integers {
    ($($native:ident: $array:ty),*) => {$(
        impl Named for $native {
            const CUDA_NAME: &'static str = stringify!($native);
        }
        impl Element<$array> for $native {
            fn array(values: Vec<Self>, nulls: Option<NullBuffer>) -> $array {
                <$array>::new(values.into(), nulls)
            }
        }
        impl HostValues<$native> for $array {
            fn host_values(&self) -> (&[$native], Option<&NullBuffer>) {
                (self.values(), self.nulls().filter(|nulls| nulls.null_count() > 0))
            }
        }
        impl Key for $native {
            type Array = $array;
        }
        impl Value for $native {
            type Array = $array;
        }
    )*};
}
integers!(i32: Int32Array, i64: Int64Array, u32: UInt32Array, u64: UInt64Array);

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

impl<T, I: HostValues<T> + ?Sized> HostValues<T> for &I {
    fn host_values(&self) -> (&[T], Option<&NullBuffer>) {
        (**self).host_values()
    }
}
