//! The functions that the GPU can evaluate.

mod refusal;
mod types;

pub(crate) use refusal::refuse;
pub use refusal::{Refusal, Supported};
pub use types::device_type;
