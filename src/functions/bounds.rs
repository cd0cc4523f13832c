//! The device functions that keep an integer within constant bounds. Each vanishes where the
//! integer's range shows that it stays there.

use arrow::error::ArrowError::ComputeError;

use crate::ir::Rewrite::Argument;
use crate::ir::{Expr, Function, Interval, device_functions};

const WIDE: &str = "i64|i128(i64|i128, i64|i128, i64|i128)";

device_functions! {
    NULL_OUTSIDE = guard(Function::nullable("null_outside", "i32|i64(i32|i64, i32|i64, i32|i64)"));
    CHECK_CAST = guard(Function::fallible("check_cast", WIDE));
    CHECK_ROUNDING = Function {
        error: Some(|| ComputeError("overflow while rounding".into())),
        ..guard(Function::fallible("check_rounding", "i128(i128, i128, i128)"))
    };
    CHECK_TIMESTAMP = Function {
        error: Some(|| ComputeError("Timestamp out of range".into())),
        ..guard(Function::fallible("check_timestamp", WIDE))
    };
}

const fn guard(function: Function) -> Function {
    Function {
        range: |arg| {
            let (range, min, max) = (arg(0)?, arg(1)?.max, arg(2)?.min);
            (min <= range.min && range.max <= max).then_some(range)
        },
        unchecked: Some(Argument(0)),
        ..function
    }
}

/// Applies one of the functions above. The bounds may reach beyond the integer's type.
pub fn bounded(guard: &'static Function, integer: Expr, bounds: Interval) -> Expr {
    let ty = integer.ty;
    let Interval { min, max } = Interval::of_type(ty).map_or(bounds, |all| overlap(all, bounds));
    Expr::call(guard, ty, [integer, Expr::number(ty, min), Expr::number(ty, max)])
}

pub fn overlap(a: Interval, b: Interval) -> Interval {
    Interval::new(a.min.max(b.min), a.max.min(b.max))
}
