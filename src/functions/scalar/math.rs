//! Functions of numbers.

use arrow::datatypes::DataType;

use super::entry::Implementation::{Expand, Fold};
use super::entry::ScalarFunction;
use crate::functions::arithmetic::{
    CHECKED_ADD, CHECKED_MULTIPLY, CHECKED_SUBTRACT, checked_negate,
};
use crate::functions::signature::Signature::{Exact, Variadic};
use crate::strict::Checked;

pub const FUNCTIONS: &[ScalarFunction] = &[
    ScalarFunction {
        is: |udf| udf.inner().downcast_ref() == Some(&Checked::Add),
        signature: Variadic(DataType::is_integer),
        implementation: Fold(&CHECKED_ADD),
    },
    ScalarFunction {
        is: |udf| udf.inner().downcast_ref() == Some(&Checked::Subtract),
        signature: Variadic(DataType::is_integer),
        implementation: Fold(&CHECKED_SUBTRACT),
    },
    ScalarFunction {
        is: |udf| udf.inner().downcast_ref() == Some(&Checked::Multiply),
        signature: Variadic(DataType::is_integer),
        implementation: Fold(&CHECKED_MULTIPLY),
    },
    ScalarFunction {
        is: |udf| udf.inner().downcast_ref() == Some(&Checked::Negate),
        signature: Exact(&[DataType::is_integer]),
        implementation: Expand(|args| Some(checked_negate(args[0].expr.clone()))),
    },
];
