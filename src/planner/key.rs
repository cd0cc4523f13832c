//! The device's keys are equal if their bits are, but for the two zeros of a float. This makes keys
//! of the types that DataFusion compares otherwise.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::IsNotNullExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;

use super::expr::keeps_zeros_apart;
use super::host_columns::HostColumns;
use crate::column::Type;
use crate::functions::{Supported, refuse};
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

pub fn for_join(
    key: &PhysicalExprRef,
    data_type: &DataType,
    input: &mut HostColumns,
) -> Supported<Expr> {
    let value = for_grouping(input.anywhere(key)?, data_type);
    if !matches!(data_type, DataType::Union(..)) {
        return Ok(value);
    }
    if is_volatile(key) {
        refuse!("{key} would be evaluated twice");
    }
    // The NULL of each of a union's members is a group of its own, but to a join all are NULL.
    Ok(value.only_if(input.on_host(Arc::new(IsNotNullExpr::new(Arc::clone(key))))?))
}
