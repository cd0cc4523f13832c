//! Constant values, which reach kernels as data and never as source text.

use std::fmt;
use std::sync::Arc;

use super::args;
use crate::device::{Buffer, Stream};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scalar {
    Null,
    /// A number or boolean, in the low bits.
    Bits(u128),
    Text(Vec<u8>),
}

#[derive(Clone)]
pub enum Literal {
    Known(Scalar),
    /// Known by the time the program runs, like a scalar subquery's result.
    Deferred(Arc<dyn Fn() -> Option<Scalar> + Send + Sync>),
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

impl fmt::Debug for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(scalar) => scalar.fmt(f),
            Self::Deferred(_) => f.write_str("Deferred"),
        }
    }
}

impl Literal {
    /// Whether it is known not to be NULL.
    pub(super) fn is_value(&self) -> bool {
        matches!(self, Self::Known(Scalar::Bits(_) | Scalar::Text(_)))
    }

    fn resolve(&self) -> Result<Scalar> {
        match self {
            Self::Known(scalar) => Ok(scalar.clone()),
            Self::Deferred(fetch) => fetch().ok_or_else(|| {
                Error::InvalidInput("a scalar subquery was read before it had run".into())
            }),
        }
    }
}

/// Returns the literals, and the heap of their strings.
pub fn upload(stream: &Stream, literals: &[Literal]) -> Result<(Vec<args::Literal>, Buffer)> {
    let scalars = literals.iter().map(Literal::resolve).collect::<Result<Vec<_>>>()?;
    let texts = scalars.iter().filter_map(|scalar| match scalar {
        Scalar::Text(text) => Some(text),
        _ => None,
    });
    let heap = Buffer::from_slice(stream, &texts.flatten().copied().collect::<Vec<u8>>())?;
    let mut next_text = heap.address();
    let encode = |scalar: &Scalar| match scalar {
        Scalar::Null => args::Literal::default(),
        Scalar::Bits(bits) => {
            args::Literal { low: *bits as u64, high: (bits >> 64) as u64, valid: 1 }
        }
        Scalar::Text(text) => {
            let literal = args::Literal { low: next_text, high: text.len() as u64, valid: 1 };
            next_text += literal.high;
            literal
        }
    };
    Ok((scalars.iter().map(encode).collect(), heap))
}
