//! The device's types for Arrow's.

use arrow::datatypes::Schema;

use super::kernel_size::check_columns;
use crate::functions::{Supported, device_type, refuse};
use crate::ir::Expr;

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
