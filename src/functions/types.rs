//! SQL types as the device holds them.

use arrow::datatypes::DataType;

use super::refusal::{Refusal, Supported};
use crate::column::Type;

pub fn device_type(data_type: &DataType) -> Supported<Type> {
    Type::of(data_type).ok_or_else(|| Refusal(format!("the GPU has no {data_type} type")))
}
