//! What is certain of an expression's values before any row is seen. Kernels rely on it.

use super::interval::Interval;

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
