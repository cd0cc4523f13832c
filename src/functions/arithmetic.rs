//! The device functions for arithmetic on integers and floats, and for casts between numbers.

use crate::column::Type;
use crate::ir::Rewrite::{Argument, Call};
use crate::ir::{CONVERT, Expr, Function, Interval, Ranges, device_functions};

const CHECKED: &str = "integer(integer, integer)";

device_functions! {
    ADD = Function { range: |arg| arg(0)?.plus(arg(1)?), ..Function::strict("add", "number(number, number)") };
    SUBTRACT = Function { range: |arg| arg(0)?.minus(arg(1)?), ..Function::strict("subtract", "number(number, number)") };
    MULTIPLY = Function { range: |arg| arg(0)?.times(arg(1)?), ..Function::strict("multiply", "number(number, number)") };
    NEGATE = Function { range: |arg| arg(0)?.negated(), ..Function::strict("negate", "number(number)") };
    DIVIDE = Function {
        range: quotient_range,
        is_safe: |ty, _| matches!(ty, Type::F32 | Type::F64),
        ..Function::fallible("divide", "number(number, number)")
    };
    MODULO = Function { name: "modulo", ..DIVIDE };
    CHECKED_ADD = checked("checked_add", CHECKED, &ADD);
    CHECKED_SUBTRACT = checked("checked_subtract", CHECKED, &SUBTRACT);
    CHECKED_MULTIPLY = checked("checked_multiply", CHECKED, &MULTIPLY);
    ROUND_FLOAT = Function::strict("round_float", "f64(f64)");
    SQUARE_ROOT = Function::strict("square_root", "f64(f64)");

    TO_INTEGER = Function {
        range: CONVERT.range,
        unchecked: Some(Call(&CONVERT, &[Argument(0)])),
        ..Function::fallible("to_integer", "integer|i128(~number)")
    };
    /// Brings the result of 128-bit arithmetic back to its own type, or fails with an overflow.
    NARROW = Function { name: "narrow", signature: "integer(i128)", ..TO_INTEGER };
}

/// A variant of a wrapping operator that fails on overflow.
pub const fn checked(
    name: &'static str,
    signature: &'static str,
    wrapping: &'static Function,
) -> Function {
    Function {
        range: wrapping.range,
        unchecked: Some(Call(wrapping, &[Argument(0), Argument(1)])),
        ..Function::fallible(name, signature)
    }
}

pub fn checked_negate(integer: Expr) -> Expr {
    Expr::call(&CHECKED_SUBTRACT, integer.ty, [Expr::number(integer.ty, 0), integer])
}

/// Neither a quotient nor a remainder is farther from 0 than the dividend.
pub fn quotient_range(arg: Ranges) -> Option<Interval> {
    let (dividend, divisor) = (arg(0)?, arg(1).filter(|divisor| !divisor.contains(0))?);
    let toward_zero = dividend.union(Interval::new(0, 0));
    if divisor.min > 0 { Some(toward_zero) } else { dividend.with_negation() }
}
