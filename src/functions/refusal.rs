//! Why an expression or an operator stays on the CPU.

use datafusion::error::DataFusionError;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

pub type Supported<T> = Result<T, Refusal>;

macro_rules! refuse {
    ($($reason:tt)*) => {
        return Err($crate::functions::Refusal(format!($($reason)*)))
    };
}
pub(crate) use refuse;

/// If DataFusion cannot type an expression, its own operator will say so.
impl From<DataFusionError> for Refusal {
    fn from(error: DataFusionError) -> Self {
        Self(error.to_string())
    }
}
