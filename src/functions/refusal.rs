//! Why an expression or an operator stays on the CPU.

use std::fmt;

use datafusion::error::DataFusionError;

pub struct Refusal(pub String);

pub type Supported<T> = Result<T, Refusal>;

macro_rules! refuse {
    ($($reason:tt)*) => {
        return Err($crate::functions::Refusal(format!($($reason)*)))
    };
}
pub(crate) use refuse;

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// If DataFusion cannot type an expression, its own operator will say so.
impl From<DataFusionError> for Refusal {
    fn from(error: DataFusionError) -> Self {
        Self(error.to_string())
    }
}
