//! The device functions for arithmetic on integers and floats, and for casts between numbers.

use crate::column::Type;
use crate::ir::Rewrite::{Argument, Call};
use crate::ir::{CONVERT, Expr, Function, Interval, Ranges, device_functions};

device_functions! {
    ADD = Function { range: |arg| arg(0)?.plus(arg(1)?), ..Function::strict("add") };
    SUBTRACT = Function { range: |arg| arg(0)?.minus(arg(1)?), ..Function::strict("subtract") };
    MULTIPLY = Function { range: |arg| arg(0)?.times(arg(1)?), ..Function::strict("multiply") };
    NEGATE = Function { range: |arg| arg(0)?.negated(), ..Function::strict("negate") };
    DIVIDE = Function {
        range: quotient_range,
        is_safe: |ty, _| matches!(ty, Type::F32 | Type::F64),
        ..Function::fallible("divide")
    };
    MODULO = Function { name: "modulo", ..DIVIDE };
    CHECKED_ADD = checked("checked_add", &ADD);
    CHECKED_SUBTRACT = checked("checked_subtract", &SUBTRACT);
    CHECKED_MULTIPLY = checked("checked_multiply", &MULTIPLY);
    ROUND_FLOAT = Function::strict("round_float");
    SQUARE_ROOT = Function::strict("square_root");

    TO_INTEGER = Function {
        range: CONVERT.range,
        unchecked: Some(Call(&CONVERT, &[Argument(0)])),
        ..Function::fallible("to_integer")
    };
    /// Brings the result of 128-bit arithmetic back to its own type, or fails with an overflow.
    NARROW = Function { name: "narrow", ..TO_INTEGER };
}

/// A variant of a wrapping operator that fails on overflow.
pub const fn checked(name: &'static str, wrapping: &'static Function) -> Function {
    Function {
        range: wrapping.range,
        unchecked: Some(Call(wrapping, &[Argument(0), Argument(1)])),
        ..Function::fallible(name)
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
