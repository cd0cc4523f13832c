//! Functions of numbers.

use arrow::datatypes::DataType;
use arrow::error::ArrowError::ComputeError;
use datafusion::functions::math::abs::AbsFunc;
use datafusion::logical_expr::ScalarUDF;

use super::Implementation::{Call, Compose, Fold};
use super::{ScalarFunction, is};
use crate::column::Type;
use crate::functions::arithmetic::{
    CHECKED_ADD, CHECKED_MULTIPLY, CHECKED_SUBTRACT, checked_negate,
};
use crate::functions::types::Signature::{Exact, Variadic};
use crate::ir::{Function, Interval};
use crate::strict::Checked;

pub const FUNCTIONS: &[ScalarFunction] = &[
    ScalarFunction {
        is: is::<AbsFunc>,
        signature: Exact(&[DataType::is_numeric]),
        implementation: Call(Function {
            range: |arg| Some(Interval::new(0, arg(0)?.with_negation()?.max)),
            is_safe: |ty, _| matches!(ty, Type::F32 | Type::F64 | Type::I128),
            error: Some(|| ComputeError("overflow on abs of the least integer".into())),
            ..Function::fallible("absolute", "number(number)")
        }),
    },
    checked(|udf| udf.inner().downcast_ref() == Some(&Checked::Add), &CHECKED_ADD),
    checked(|udf| udf.inner().downcast_ref() == Some(&Checked::Subtract), &CHECKED_SUBTRACT),
    checked(|udf| udf.inner().downcast_ref() == Some(&Checked::Multiply), &CHECKED_MULTIPLY),
    ScalarFunction {
        is: |udf| udf.inner().downcast_ref() == Some(&Checked::Negate),
        signature: Exact(&[DataType::is_integer]),
        implementation: Compose(|args| Some(checked_negate(args[0].expr.clone()))),
    },
];

const fn checked(is: fn(&ScalarUDF) -> bool, operator: &'static Function) -> ScalarFunction {
    ScalarFunction { is, signature: Variadic(DataType::is_integer), implementation: Fold(operator) }
}
