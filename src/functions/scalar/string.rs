//! Functions of strings.

use arrow::datatypes::DataType;
use arrow::error::ArrowError::ComputeError;
use datafusion::functions::unicode::substr::SubstrFunc;

use super::Implementation::Call;
use super::{ScalarFunction, is};
use crate::functions::types::Signature::{Exact, OneOf};
use crate::functions::types::is_int64;
use crate::ir::Function;

pub const FUNCTIONS: &[ScalarFunction] = &[ScalarFunction {
    is: is::<SubstrFunc>,
    signature: OneOf(&[
        Exact(&[DataType::is_string, is_int64]),
        Exact(&[DataType::is_string, is_int64, is_int64]),
    ]),
    implementation: Call(Function {
        is_safe: |_, arg| {
            arg(1).is_some_and(|start| start.min > i64::MIN.into())
                && arg(2).is_none_or(|count| count.min >= 0)
        },
        error: Some(|| {
            ComputeError("substr: negative count not allowed, or start position overflow".into())
        }),
        ..Function::fallible("substring", "Text(Text, i64); Text(Text, i64, i64)")
    }),
}];
