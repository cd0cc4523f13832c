//! SQL types as the device holds them, and those that a function accepts.

use arrow::datatypes::DataType;

use super::refusal::{Refusal, Supported, refuse};
use crate::column::{Type, is_row_encoded};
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
        || a.is_binary() && b.is_binary() && !is_row_encoded(a) && !is_row_encoded(b))
    {
        refuse!("an expression mixes {a} and {b}");
    }
    Ok(())
}

/// Tests one argument's type, after DataFusion's coercions. A dictionary counts as its values.
pub type TypeTest = fn(&DataType) -> bool;

pub enum Signature {
    Exact(&'static [TypeTest]),
    /// One or more arguments.
    Variadic(TypeTest),
    OneOf(&'static [Signature]),
}

impl Signature {
    pub fn accepts(&self, types: &[&DataType]) -> bool {
        match self {
            Self::Exact(tests) => {
                tests.len() == types.len() && tests.iter().zip(types).all(|(test, ty)| test(ty))
            }
            Self::Variadic(test) => !types.is_empty() && types.iter().all(|ty| test(ty)),
            Self::OneOf(signatures) => signatures.iter().any(|signature| signature.accepts(types)),
        }
    }
}

pub fn is_int64(data_type: &DataType) -> bool {
    *data_type == DataType::Int64
}

pub fn is_float64(data_type: &DataType) -> bool {
    *data_type == DataType::Float64
}

/// The device cannot see the NULLs of a union's members.
pub fn has_visible_nulls(data_type: &DataType) -> bool {
    !matches!(data_type, DataType::Union(..))
}
