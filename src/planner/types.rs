//! The device's types for Arrow's.

use arrow::datatypes::{DataType, Schema};

use super::kernel_size::check_columns;
use super::refusal::{Refusal, Supported, refuse};
use crate::column::Type;
use crate::ir::Expr;

pub fn device_type(data_type: &DataType) -> Supported<Type> {
    Type::of(data_type).ok_or_else(|| Refusal(format!("the GPU has no {data_type} type")))
}

/// An expression for each column of `schema`.
pub fn device_columns(schema: &Schema) -> Supported<Vec<Expr>> {
    check_columns(schema.fields().len())?;
    let columns = schema.fields().iter().enumerate().map(|(index, field)| {
        match device_type(field.data_type()) {
            Ok(ty) => Ok(Expr::column(ty, index)),
            Err(reason) => refuse!("{reason}, which column {} has", field.name()),
        }
    });
    columns.collect()
}
