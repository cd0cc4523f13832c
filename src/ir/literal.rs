//! Constant values, which reach kernels as data and never as source text.

use std::sync::Arc;

use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scalar {
    Null,
    /// A number or boolean, in the low bits.
    Bits(u128),
    Text(Vec<u8>),
}

#[derive(Clone, derive_more::Debug)]
pub enum Literal {
    Known(Scalar),
    /// Known by the time the program runs, like a scalar subquery's result.
    Deferred(#[debug(skip)] Arc<dyn Fn() -> Option<Scalar> + Send + Sync>),
}

impl PartialEq for Literal {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Known(a), Self::Known(b)) => a == b,
            (Self::Deferred(a), Self::Deferred(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl Literal {
    pub fn resolve(&self) -> Result<Scalar> {
        match self {
            Self::Known(scalar) => Ok(scalar.clone()),
            Self::Deferred(fetch) => fetch().ok_or_else(|| {
                Error::InvalidInput("a scalar subquery was read before it had run".into())
            }),
        }
    }
}
