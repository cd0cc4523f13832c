//! What is certain of an expression's values before any row is seen. Kernels rely on it.

use std::ops::RangeInclusive;

use crate::column::Type;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValueProperties {
    /// The range of the values that are not NULL. `None` for floats and strings.
    pub range: Option<Interval>,
    pub nullable: bool,
    /// Whether it, or any part of it, can fail the query.
    pub can_fail: bool,
}

impl ValueProperties {
    /// The properties of a value that may come from either.
    pub fn or(self, other: Self) -> Self {
        Self {
            range: self.range.zip(other.range).map(|(a, b)| a.union(b)),
            nullable: self.nullable || other.nullable,
            can_fail: self.can_fail || other.can_fail,
        }
    }
}

/// A range of integers. Its arithmetic gives `None` where it could overflow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub min: i128,
    pub max: i128,
}

impl From<&RangeInclusive<i128>> for Interval {
    fn from(range: &RangeInclusive<i128>) -> Self {
        Self::new(*range.start(), *range.end())
    }
}

impl Interval {
    pub fn new(min: i128, max: i128) -> Self {
        Self { min, max }
    }

    /// The numbers below `count`, or only 0.
    pub fn below(count: usize) -> Self {
        Self::new(0, count.saturating_sub(1) as i128)
    }

    /// Only the number that has these low bits in this type.
    pub fn of_bits(ty: Type, bits: u128) -> Self {
        let unused = u128::BITS - 8 * ty.bytes() as u32;
        let number = match Self::of_type(ty) {
            Some(all) if all.min < 0 => (bits << unused) as i128 >> unused,
            _ => (bits << unused >> unused) as i128,
        };
        Self::new(number, number)
    }

    pub fn of_type(ty: Type) -> Option<Self> {
        let unused = u128::BITS - 8 * ty.bytes() as u32;
        match ty {
            Type::F32 | Type::F64 | Type::Text => None,
            Type::Bool => Some(Self::new(0, 1)),
            Type::U8 | Type::U16 | Type::U32 | Type::U64 => {
                Some(Self::new(0, (u128::MAX >> unused) as i128))
            }
            _ => Some(Self::new(i128::MIN >> unused, i128::MAX >> unused)),
        }
    }

    pub fn fits(self, ty: Type) -> bool {
        Self::of_type(ty).is_some_and(|all| all.min <= self.min && self.max <= all.max)
    }

    pub fn contains(self, number: i128) -> bool {
        self.min <= number && number <= self.max
    }

    /// The greatest offset from the least.
    pub fn spread(self) -> u128 {
        self.max.abs_diff(self.min)
    }

    pub fn union(self, other: Self) -> Self {
        Self::new(self.min.min(other.min), self.max.max(other.max))
    }

    pub fn plus(self, other: Self) -> Option<Self> {
        Some(Self::new(self.min.checked_add(other.min)?, self.max.checked_add(other.max)?))
    }

    pub fn minus(self, other: Self) -> Option<Self> {
        self.plus(other.negated()?)
    }

    pub fn negated(self) -> Option<Self> {
        Some(Self::new(self.max.checked_neg()?, self.min.checked_neg()?))
    }

    pub fn times(self, other: Self) -> Option<Self> {
        let by = |factor: i128| {
            let (a, b) = (self.min.checked_mul(factor)?, self.max.checked_mul(factor)?);
            Some(Self::new(a.min(b), a.max(b)))
        };
        Some(by(other.min)?.union(by(other.max)?))
    }

    /// The smallest range around 0 that holds this one and its negation.
    pub fn with_negation(self) -> Option<Self> {
        Some(self.union(self.negated()?))
    }

    /// The range of a sum of at most `count` numbers from this range.
    pub fn summed(self, count: u64) -> Option<Self> {
        self.times(Self::new(0, count.into()))
    }
}
