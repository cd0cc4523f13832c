//! The device functions for arithmetic on integers and floats, and for casts between numbers.

use crate::column::Type;
use crate::ir::Rewrite::{Argument, Call};
use crate::ir::{CONVERT, Expr, Function, Interval, Literal, Op, Ranges, Scalar, device_functions};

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
    /// These two take a positive constant for a divisor.
    FLOOR_DIVIDE = Function {
        range: |arg| {
            let (Interval { min, max }, divisor) = (arg(0)?, arg(1)?.min);
            Some(Interval::new(min.div_euclid(divisor), max.div_euclid(divisor)))
        },
        ..Function::strict("floor_divide", "i32|i64|i128(i32|i64|i128, i32|i64|i128)")
    };
    FLOOR_MODULO = Function {
        range: |arg| Some(Interval::new(0, arg(1)?.max - 1)),
        ..Function::strict("floor_modulo", "i64(i64, i64)")
    };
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

/// Arithmetic on an integer and a constant, in the integer's own type. It wraps, and never fails:
/// a divisor must be positive.
pub trait WithConstant {
    fn plus(self, addend: i128) -> Expr;
    fn times(self, factor: i128) -> Expr;
    /// Toward zero.
    fn over(self, divisor: i128) -> Expr;
    fn floor_div(self, divisor: i128) -> Expr;
    fn floor_mod(self, divisor: i128) -> Expr;
    /// Down to a multiple of `step`.
    fn floor_to(self, step: i128) -> Expr;
}

impl WithConstant for Expr {
    fn plus(self, addend: i128) -> Expr {
        if addend == 0 { self } else { with_constant(&ADD, self, addend) }
    }

    fn times(self, factor: i128) -> Expr {
        if factor == 1 { self } else { with_constant(&MULTIPLY, self, factor) }
    }

    fn over(self, divisor: i128) -> Expr {
        if divisor == 1 { self } else { with_constant(&DIVIDE, self, divisor) }
    }

    fn floor_div(self, divisor: i128) -> Expr {
        if divisor == 1 { self } else { with_constant(&FLOOR_DIVIDE, self, divisor) }
    }

    fn floor_mod(self, divisor: i128) -> Expr {
        with_constant(&FLOOR_MODULO, self, divisor)
    }

    fn floor_to(self, step: i128) -> Expr {
        self.floor_div(step).times(step)
    }
}

pub fn with_constant(function: &'static Function, integer: Expr, constant: i128) -> Expr {
    let ty = integer.ty;
    Expr::call(function, ty, [integer, Expr::number(ty, constant)])
}

/// The value of an integer literal that is known when the query is planned, and is not NULL.
pub fn as_constant(integer: &Expr) -> Option<i128> {
    let Op::Literal(Literal::Known(Scalar::Bits(_))) = integer.op else { return None };
    Some(integer.properties.range?.min)
}

/// A literal of either type of float.
pub fn float_of(ty: Type, value: f64) -> Expr {
    match ty {
        Type::F32 => Expr::number(ty, (value as f32).to_bits().into()),
        _ => Expr::float(value),
    }
}

/// Applies a function of `f64` to a float of either type.
pub fn in_64_bits(function: &'static Function, float: Expr) -> Expr {
    let ty = float.ty;
    Expr::call(function, Type::F64, [float.converted(Type::F64)]).converted(ty)
}

/// A value whose equality tells a float's two zeros apart.
pub fn as_bits(value: Expr) -> Expr {
    match value.ty {
        Type::F32 => value.reinterpreted(Type::U32),
        Type::F64 => value.reinterpreted(Type::U64),
        _ => value,
    }
}
