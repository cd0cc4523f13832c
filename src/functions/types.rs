//! SQL types as the device holds them.

use arrow::datatypes::DataType;

use super::refusal::{Refusal, Supported, refuse};
use crate::column::{Type, is_opaque};
use crate::ir::Expr;

/// An expression and its SQL type, of which its device type is only the storage.
pub struct Typed {
    pub expr: Expr,
    pub data_type: DataType,
}

pub fn device_type(data_type: &DataType) -> Supported<Type> {
    Type::of(data_type).ok_or_else(|| Refusal(format!("the GPU has no {data_type} type")))
}

/// Equal bits mean equal values only within one type. All strings are one type on the device.
pub fn check_same_type(a: &DataType, b: &DataType) -> Supported<()> {
    if !(a.equals_datatype(b)
        || a.is_string() && b.is_string()
        || a.is_binary() && b.is_binary() && !is_opaque(a) && !is_opaque(b))
    {
        refuse!("an expression mixes {a} and {b}");
    }
    Ok(())
}
