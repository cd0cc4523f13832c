//! The device functions for casts between strings and numbers.

use arrow::error::ArrowError::CastError;

use crate::ir::{Function, device_functions};

device_functions! {
    FORMAT_INTEGER = Function::making_text("format_integer", "Text(i128)");
    FORMAT_FLOAT = Function::making_text("format_float", "Text(float)");
    /// Of a decimal, its precision and its scale.
    FORMAT_DECIMAL = Function::making_text("format_decimal", "Text(i128, u32, u32)");
    PARSE_INTEGER = Function {
        error: Some(|| CastError("Cannot cast string to an integer".into())),
        ..Function::fallible("parse_integer", "i128(Text)")
    };
    /// Of a string and a scale.
    PARSE_DECIMAL = Function {
        error: Some(|| CastError("Cannot cast string to a decimal".into())),
        ..Function::fallible("parse_decimal", "i128(Text, u32)")
    };
    PARSE_FLOAT = Function {
        error: Some(|| CastError("Cannot cast string to a float".into())),
        ..Function::fallible("parse_float", "float(Text)")
    };
}
