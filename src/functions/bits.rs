//! The device functions for `& | ^ << >>`.

use super::arithmetic::with_constant;
use super::decimal::narrowed;
use crate::column::Type;
use crate::ir::{Expr, Function, Interval, Ranges, device_functions};

const BINARY: &str = "i64(i64, i64)";

device_functions! {
    BITWISE_AND = Function { range: masked_range, ..Function::strict("bitwise_and", BINARY) };
    BITWISE_OR = Function::strict("bitwise_or", BINARY);
    BITWISE_XOR = Function::strict("bitwise_xor", BINARY);
    SHIFT_LEFT = Function::strict("shift_left", BINARY);
    SHIFT_RIGHT = Function {
        range: |arg| Some(arg(0)?.union(Interval::new(0, 0))),
        ..Function::strict("shift_right", "i64|u64(i64|u64, i64|u64)")
    };
    EXACT_SHIFT = Function::fallible("exact_shift", "i128(i128, i128, bool)");
}

/// An operand that is never negative is a mask.
fn masked_range(arg: Ranges) -> Option<Interval> {
    let masks = [arg(0)?, arg(1)?].into_iter().filter(|range| range.min >= 0);
    Some(Interval::new(0, masks.map(|mask| mask.max).min()?))
}

/// One of the five operators, on two integers of one type. It is computed in 64 bits.
pub fn bit_operation(function: &'static Function, left: Expr, right: Expr) -> Expr {
    let (ty, mut right) = (left.ty, right.converted(Type::I64));
    if [&SHIFT_LEFT, &SHIFT_RIGHT].contains(&function) && ty.bytes() < 8 {
        // The count wraps at the width of its own type.
        right = with_constant(&BITWISE_AND, right, 8 * ty.bytes() as i128 - 1);
    }
    let wide = if *function == SHIFT_RIGHT && ty == Type::U64 { ty } else { Type::I64 };
    Expr::call(function, wide, [left.converted(wide), right.converted(wide)]).converted(ty)
}

/// A strict session's shift. It fails on a negative count, or if the result does not fit.
pub fn checked_shift(integer: Expr, count: Expr, is_left: bool) -> Expr {
    let ty = integer.ty;
    let [integer, count] = [integer, count].map(|operand| operand.converted(Type::I128));
    narrowed(Expr::call(&EXACT_SHIFT, Type::I128, [integer, count, Expr::boolean(is_left)]), ty)
}
