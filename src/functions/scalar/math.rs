//! Functions of numbers.

use std::f64::consts::LN_10;
use std::hint::black_box;

use arrow::datatypes::DataType;
use arrow::error::ArrowError::ComputeError;
use datafusion::functions::math::abs::AbsFunc;
use datafusion::functions::math::log::LogFunc;
use datafusion::functions::math::power::PowerFunc;
use datafusion::functions::math::{exp, ln, log2, log10, sqrt};
use datafusion::logical_expr::ScalarUDF;

use super::Implementation::{Call, Compose, Fold};
use super::{Composer, ScalarFunction, is};
use crate::column::Type;
use crate::functions::arithmetic::{
    CHECKED_ADD, CHECKED_MULTIPLY, CHECKED_SUBTRACT, DIVIDE, checked_negate, float_of, in_64_bits,
};
use crate::functions::bits::checked_shift;
use crate::functions::types::Signature::{Exact, Variadic};
use crate::functions::types::{Typed, is_float64};
use crate::ir::{Expr, Function, Interval, device_functions};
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
    // The types of these five are private.
    of_float(
        |udf| *udf == *sqrt(),
        |args, _| Some(in_64_bits(&CHECKED_SQUARE_ROOT, args[0].expr.clone())),
    ),
    of_float(|udf| *udf == *exp(), |args, _| Some(in_64_bits(&EXPONENTIAL, args[0].expr.clone()))),
    of_float(|udf| *udf == *ln(), |args, _| Some(natural_log(&args[0]))),
    of_float(
        |udf| *udf == *log2(),
        |args, _| Some(logarithm(&BINARY_LOG, &args[0], f32::log2, f64::log2)),
    ),
    of_float(
        |udf| *udf == *log10(),
        |args, _| Some(logarithm(&COMMON_LOG, &args[0], f32::log10, f64::log10)),
    ),
    ScalarFunction {
        is: is::<LogFunc>,
        signature: Variadic(DataType::is_floating),
        implementation: Compose(log),
    },
    ScalarFunction {
        is: is::<PowerFunc>,
        signature: Exact(&[is_float64, is_float64]),
        implementation: Call(Function {
            error: Some(|| ComputeError("zero raised to a negative power is undefined".into())),
            ..Function::fallible("power", "f64(f64, f64)")
        }),
    },
    checked(|udf| udf.inner().downcast_ref() == Some(&Checked::Add), &CHECKED_ADD),
    checked(|udf| udf.inner().downcast_ref() == Some(&Checked::Subtract), &CHECKED_SUBTRACT),
    checked(|udf| udf.inner().downcast_ref() == Some(&Checked::Multiply), &CHECKED_MULTIPLY),
    ScalarFunction {
        is: |udf| udf.inner().downcast_ref() == Some(&Checked::ShiftLeft),
        signature: Exact(&[DataType::is_integer, DataType::is_integer]),
        implementation: Compose(|args, _| {
            Some(checked_shift(args[0].expr.clone(), args[1].expr.clone(), true))
        }),
    },
    ScalarFunction {
        is: |udf| udf.inner().downcast_ref() == Some(&Checked::ShiftRight),
        signature: Exact(&[DataType::is_integer, DataType::is_integer]),
        implementation: Compose(|args, _| {
            Some(checked_shift(args[0].expr.clone(), args[1].expr.clone(), false))
        }),
    },
    ScalarFunction {
        is: |udf| udf.inner().downcast_ref() == Some(&Checked::Negate),
        signature: Exact(&[DataType::is_integer]),
        implementation: Compose(|args, _| Some(checked_negate(args[0].expr.clone()))),
    },
];

device_functions! {
    CHECKED_SQUARE_ROOT = Function {
        error: Some(|| ComputeError("cannot take square root of a negative number".into())),
        ..Function::fallible("checked_square_root", "f64(f64)")
    };
    EXPONENTIAL = Function::strict("exponential", "f64(f64)");
    NATURAL_LOG = Function::strict("natural_log", "f64(f64, f64)");
    BINARY_LOG = Function { name: "binary_log", ..NATURAL_LOG };
    COMMON_LOG = Function { name: "common_log", ..NATURAL_LOG };
}

const fn of_float(is: fn(&ScalarUDF) -> bool, compose: Composer) -> ScalarFunction {
    ScalarFunction {
        is,
        signature: Exact(&[DataType::is_floating]),
        implementation: Compose(compose),
    }
}

const fn checked(is: fn(&ScalarUDF) -> bool, operator: &'static Function) -> ScalarFunction {
    ScalarFunction { is, signature: Variadic(DataType::is_integer), implementation: Fold(operator) }
}

/// The sign of a NaN decides comparisons, and C libraries differ in it. So the host's own function
/// supplies the result for negative numbers.
fn logarithm(
    function: &'static Function,
    x: &Typed,
    of_f32: fn(f32) -> f32,
    of_f64: fn(f64) -> f64,
) -> Expr {
    let ty = x.expr.ty;
    let nan =
        if ty == Type::F32 { of_f32(black_box(-1.0)).into() } else { of_f64(black_box(-1.0)) };
    Expr::call(function, Type::F64, [x.expr.clone().converted(Type::F64), Expr::float(nan)])
        .converted(ty)
}

fn natural_log(x: &Typed) -> Expr {
    logarithm(&NATURAL_LOG, x, f32::ln, f64::ln)
}

fn log(args: &[Typed], _: &DataType) -> Option<Expr> {
    let (x, of_base) = match args {
        [x] => (x, float_of(x.expr.ty, LN_10)),
        [base, x] if base.data_type == x.data_type => (x, natural_log(base)),
        _ => return None,
    };
    Some(Expr::call(&DIVIDE, x.expr.ty, [natural_log(x), of_base]))
}
