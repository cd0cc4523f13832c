//! The types and choices that a table is made of.

use arrow::array::{
    Array, Float32Array, Float64Array, Int32Array, Int64Array, UInt32Array, UInt64Array,
};
use arrow::buffer::NullBuffer;

use super::data::sealed::{Location, Readable};

/// Not part of the API: only this crate can implement these, and only it should call them.
pub(super) mod sealed {
    use super::NullBuffer;

    /// A key or value, which results bring back in the array `A`.
    pub trait Element<A>: bytemuck::Pod {
        #[doc(hidden)]
        const CUDA_NAME: &'static str;
        #[doc(hidden)]
        fn array(values: Vec<Self>, nulls: Option<NullBuffer>) -> A;
    }

    /// All but `Expression` have the names of their templates in `reduction.cuh`.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum ReductionKind {
        Sum,
        Min,
        Max,
        Count,
        Replace,
        KeepFirst,
        Expression(&'static str),
    }

    pub trait Reduces {
        #[doc(hidden)]
        const KIND: ReductionKind;
    }

    pub trait Probes {
        #[doc(hidden)]
        const KEYS_MOVE: bool;
    }

    pub trait PicksRow: Reduces {}
}

use sealed::{Element, PicksRow, Probes, Reduces, ReductionKind};

/// A type that a table can hold as its keys: `i32`, `i64`, `u32` or `u64`. No key is reserved.
pub trait Key: Element<Self::Array> {
    /// The Arrow array of such keys.
    type Array: Array + 'static;
}

/// A type that a table can hold as its values: a 32- or 64-bit integer or float.
pub trait Value: Element<Self::Array> {
    /// The Arrow array of such values.
    type Array: Array + 'static;
}

macro_rules! elements {
    ($($native:ident: $array:ty, $($role:ident)*;)*) => {$(
        impl Element<$array> for $native {
            const CUDA_NAME: &'static str = stringify!($native);
            fn array(values: Vec<Self>, nulls: Option<NullBuffer>) -> $array {
                <$array>::new(values.into(), nulls)
            }
        }
        // One array type for each native type, so that `column.as_primitive()` can be inferred.
        impl Readable<$native> for $array {
            fn source(&self) -> Location<'_, &[$native]> {
                Location::Host(self.values(), self.nulls().filter(|nulls| nulls.null_count() > 0))
            }
        }
        $(impl $role for $native {
            type Array = $array;
        })*
    )*};
}
elements! {
    i32: Int32Array, Key Value;
    i64: Int64Array, Key Value;
    u32: UInt32Array, Key Value;
    u64: UInt64Array, Key Value;
    f32: Float32Array, Value;
    f64: Float64Array, Value;
}

/// How the values given for one key become one: [`Sum`], [`Min`], [`Max`], [`Count`],
/// [`Replace`], [`KeepFirst`] or a [`CustomReduction`].
pub trait Reduction: Reduces {}

impl<R: Reduces> Reduction for R {}

/// A reduction that picks one whole value, and so works on wide ones: [`Replace`] or [`KeepFirst`].
pub trait WideReduction: Reduction + PicksRow {}

impl<R: PicksRow> WideReduction for R {}
impl PicksRow for Replace {}
impl PicksRow for KeepFirst {}

/// A reduction of your own.
///
/// ```
/// struct BitOr;
///
/// // SAFETY: the expression only computes.
/// unsafe impl datafusion_cuda::CustomReduction for BitOr {
///     const EXPRESSION: &str = "held | incoming";
/// }
/// ```
///
/// # Safety
/// The expression is compiled into kernels and run unchecked. It must not touch memory.
pub unsafe trait CustomReduction {
    /// CUDA C++ that merges `held` and `incoming`, both of the table's value type. Values meet in
    /// any order and grouping, so it must be commutative and associative.
    const EXPRESSION: &'static str;
}

impl<R: CustomReduction> Reduces for R {
    const KIND: ReductionKind = ReductionKind::Expression(R::EXPRESSION);
}

/// Where a key goes when its bucket is full: [`RobinHood`] or [`Linear`].
pub trait Policy: Probes {}

impl<P: Probes> Policy for P {}

macro_rules! markers {
    ($role:ident, $constant:ident: $type:ty { $($(#[$doc:meta])* $name:ident = $value:expr;)* }) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;
        impl $role for $name {
            const $constant: $type = $value;
        }
    )*};
}
markers!(Reduces, KIND: ReductionKind {
    /// Adds the values. Integers wrap, and a float sum's rounding may differ from run to run.
    Sum = ReductionKind::Sum;
    /// Keeps the least value. Floats follow [`f64::total_cmp`].
    Min = ReductionKind::Min;
    /// Keeps the greatest value. Floats follow [`f64::total_cmp`].
    Max = ReductionKind::Max;
    /// Counts the values.
    Count = ReductionKind::Count;
    /// Keeps the last value in input order.
    Replace = ReductionKind::Replace;
    /// Keeps the first value in input order.
    KeepFirst = ReductionKind::KeepFirst;
});
markers!(Probes, KEYS_MOVE: bool {
    /// Keys far from home displace keys near it: short probes and early misses at high load.
    RobinHood = true;
    /// Keys take the first free slot and stay there, so a kernel can use a slot's index.
    Linear = false;
});

/// What spreads keys over the buckets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HashFunction(pub(super) Option<&'static str>);

impl HashFunction {
    /// The MurmurHash3 finalisers. This is the default.
    pub const MURMUR: Self = Self(None);
    /// For keys that are random already, or dense. Dense keys need a prime or power-of-two capacity.
    pub const IDENTITY: Self = Self(Some("key"));

    /// CUDA C++ over `key`, which is unsigned. The result is an integer of 32 or 64 bits.
    ///
    /// # Safety
    /// The expression is compiled into kernels and run unchecked. It must depend on `key` alone,
    /// and not touch memory.
    pub const unsafe fn expression(expression: &'static str) -> Self {
        Self(Some(expression))
    }
}

/// Which numbers of buckets a table may have. None of them divides while probing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CapacityKind {
    /// Any number, so no memory is wasted. A hash's high bits pick the bucket.
    #[default]
    AnySize,
    /// A hash's low bits pick the bucket.
    PowerOfTwo,
    /// All of a hash's bits pick the bucket, which suits a weak hash.
    Prime,
}

/// What an insert does when the table has no room for its keys.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Growth {
    /// It grows the table by at least this factor if memory allows, and else by what it needs.
    Factor(f64),
    /// It fails. Only `reserve` grows the table.
    Fixed,
}
