//! Why an operator stays on the CPU.

use std::fmt;

use arrow::datatypes::{DataType, Schema};
use datafusion::error::DataFusionError;

use super::kernel_size::check_columns;
use crate::column::Type;
use crate::pipeline::Expr;

pub struct Refusal(pub String);

pub type Supported<T> = Result<T, Refusal>;

macro_rules! refuse {
    ($($reason:tt)*) => {
        return Err($crate::planner::refusal::Refusal(format!($($reason)*)))
    };
}
pub(super) use refuse;

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// If DataFusion cannot type an expression, its own operator will say so.
impl From<DataFusionError> for Refusal {
    fn from(error: DataFusionError) -> Self {
        Self(error.to_string())
    }
}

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
