//! The registry of functions that the GPU can evaluate.
//!
//! Each SQL function is one entry in [`scalar`], [`aggregate`] or [`window`]. The other modules describe the
//! device functions behind operators and casts, and those that only the engine calls.

mod aggregate;
pub mod arithmetic;
pub mod bits;
mod bounds;
pub mod decimal;
pub mod intrinsics;
mod refusal;
mod registry;
mod scalar;
pub mod text;
pub mod time;
mod types;
pub mod window;

pub use aggregate::approx_distinct::{rank_of, register_of};
pub use aggregate::{AggregateCall, Arguments, Pick};
pub(crate) use refusal::refuse;
pub use refusal::{Refusal, Supported};
pub use registry::{bind_aggregate, device_functions, error_for_code, find_scalar, find_window};
pub use types::{Typed, check_same_type, device_type};
