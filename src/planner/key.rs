//! The device compares keys by their bits, except that a float's two zeros are equal. Where
//! DataFusion tells the zeros apart, the key becomes an integer.

use arrow::datatypes::DataType;

use super::expr::keeps_zeros_apart;
use crate::column::Type;
use crate::ir::Expr;

/// A key that tells a float's two zeros apart.
pub fn as_bits(value: Expr) -> Expr {
    match value.ty {
        Type::F32 => value.reinterpreted(Type::U32),
        Type::F64 => value.reinterpreted(Type::U64),
        _ => value,
    }
}

pub fn for_grouping(value: Expr, data_type: &DataType) -> Expr {
    if keeps_zeros_apart(data_type) { as_bits(value) } else { value }
}
