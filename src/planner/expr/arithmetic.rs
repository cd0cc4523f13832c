//! Translates `+ - * / %` and negation, with Arrow's rules for the scale of a decimal.

use arrow::datatypes::{DECIMAL32_MAX_SCALE, DECIMAL64_MAX_SCALE, DECIMAL128_MAX_SCALE, DataType};
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CaseExpr, NegativeExpr};
use datafusion::physical_expr::utils::collect_columns;

use super::translator::{Typed, check_same_type};
use crate::column::{Type, unpacked};
use crate::functions::{Supported, refuse};
use crate::ir::{Expr, Function};
use crate::strict::Checked;

pub fn translate(binary: &BinaryExpr, left: Typed, right: Typed) -> Supported<Expr> {
    let (plain, decimal) = match binary.op() {
        Operator::Plus => (Function::ADD, Function::DECIMAL_ADD),
        Operator::Minus => (Function::SUBTRACT, Function::DECIMAL_SUBTRACT),
        Operator::Multiply => (Function::MULTIPLY, Function::DECIMAL_MULTIPLY),
        Operator::Divide => (Function::DIVIDE, Function::DECIMAL_DIVIDE),
        Operator::Modulo => (Function::MODULO, Function::DECIMAL_MODULO),
        _ => refuse!("{binary} has no GPU implementation"),
    };
    if let (Some((_, a @ 0..)), Some((_, b @ 0..))) =
        (digits(&left.data_type), digits(&right.data_type))
        && left.expr.ty == right.expr.ty
    {
        return decimal_operation(binary, decimal, [left.expr, right.expr], [a, b]);
    }
    match (&left.data_type, &right.data_type) {
        (a, b) if a.is_integer() || a.is_floating() => {
            check_same_type(a, b)?;
            // The flag has no getter.
            if *binary != binary.clone().with_fail_on_overflow(false) {
                refuse!("{binary} must fail on overflow");
            }
            Ok(plain.call(left.expr.ty, [left.expr, right.expr]))
        }
        (a, b) => refuse!("{binary} has no GPU implementation for {a} and {b}"),
    }
}

/// `None` unless the operator has a kernel, and the operands are integers of one type.
pub fn checked(operator: Checked, operands: Vec<Typed>) -> Option<Expr> {
    let first = operands.first()?;
    let (ty, data_type) = (first.expr.ty, first.data_type.clone());
    if !data_type.is_integer() || operands.iter().any(|other| other.data_type != data_type) {
        return None;
    }
    let (function, start) = match operator {
        Checked::Add => (Function::CHECKED_ADD, None),
        Checked::Subtract => (Function::CHECKED_SUBTRACT, None),
        Checked::Multiply => (Function::CHECKED_MULTIPLY, None),
        Checked::Negate => (Function::CHECKED_SUBTRACT, Some(Expr::whole(ty, 0))),
        Checked::ShiftLeft | Checked::ShiftRight => return None,
    };
    let operands = start.into_iter().chain(operands.into_iter().map(|operand| operand.expr));
    operands.reduce(|left, right| function.call(ty, [left, right]))
}

/// The device computes in 128 bits. A narrower decimal fails wherever its own width overflows.
fn decimal_operation(
    binary: &BinaryExpr,
    function: Function,
    operands: [Expr; 2],
    [a, b]: [i8; 2],
) -> Supported<Expr> {
    let ty = operands[0].ty;
    let most_scale = match ty {
        Type::I32 => DECIMAL32_MAX_SCALE,
        Type::I64 => DECIMAL64_MAX_SCALE,
        _ => DECIMAL128_MAX_SCALE,
    };
    let [left, right] = operands.map(|operand| operand.converted(Type::I128));
    let shifts = match binary.op() {
        Operator::Multiply if a + b > most_scale => refuse!("{binary} overflows its scale"),
        Operator::Multiply => return Ok(narrowed(function.call(Type::I128, [left, right]), ty)),
        Operator::Divide => [(a + 4).min(most_scale) - a + b, 0],
        _ => [a.max(b) - a, a.max(b) - b],
    };
    if shifts[0] > most_scale {
        refuse!("{binary} overflows its scale");
    }
    let [left_factor, right_factor] = [power_of_ten(shifts[0])?, power_of_ten(shifts[1])?];
    if ty == Type::I128 || shifts == [0, 0] {
        return Ok(narrowed(
            function.call(Type::I128, [left, left_factor, right, right_factor]),
            ty,
        ));
    }
    // The operands are written twice below, which would double with every level of nesting.
    if [&left, &right].iter().any(|widened| !widened.args[0].args.is_empty()) {
        refuse!("{binary} rescales a computed decimal of under 128 bits");
    }
    // Beside a NULL, nothing can fail.
    let has_both = left.clone().tested_for_value().and(right.clone().tested_for_value());
    let scaled = |value, factor| {
        narrowed(Function::MULTIPLY.call(Type::I128, [value, factor]), ty).converted(Type::I128)
    };
    let operands = [
        scaled(left, left_factor),
        power_of_ten(0)?,
        scaled(right, right_factor),
        power_of_ten(0)?,
    ];
    Ok(narrowed(function.call(Type::I128, operands), ty).only_if(has_both))
}

pub fn narrowed(decimal: Expr, ty: Type) -> Expr {
    if ty == decimal.ty { decimal } else { Function::NARROW.call(ty, [decimal]) }
}

/// A decimal's precision and scale.
pub fn digits(data_type: &DataType) -> Option<(u8, i8)> {
    use DataType::{Decimal32, Decimal64, Decimal128};
    match *unpacked(data_type) {
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale) => Some((precision, scale)),
        _ => None,
    }
}

/// DataFusion wraps the least integer of an array, but fails on that of a scalar.
pub fn negate(negative: &NegativeExpr, operand: Typed) -> Supported<Expr> {
    let Typed { expr, data_type } = operand;
    match data_type {
        _ if data_type.is_signed_integer() && collect_columns(negative.arg()).is_empty() => {
            if negative.arg().exists(|term| Ok(term.is::<CaseExpr>()))? {
                refuse!("whether {negative} can fail depends on the path DataFusion takes");
            }
            Ok(Function::CHECKED_SUBTRACT.call(expr.ty, [Expr::whole(expr.ty, 0), expr]))
        }
        _ if digits(&data_type).is_some() => {
            let (ty, minus_one) = (expr.ty, Expr::number(Type::I128, u128::MAX));
            Ok(narrowed(
                Function::DECIMAL_MULTIPLY
                    .call(Type::I128, [expr.converted(Type::I128), minus_one]),
                ty,
            ))
        }
        _ if data_type.is_signed_integer() || data_type.is_floating() => {
            Ok(Function::NEGATE.call(expr.ty, [expr]))
        }
        _ => refuse!("negating {data_type} has no GPU implementation"),
    }
}

pub fn power_of_ten(exponent: impl Into<i32>) -> Supported<Expr> {
    let exponent = exponent.into();
    match u32::try_from(exponent).ok().and_then(|exponent| 10i128.checked_pow(exponent)) {
        Some(power) => Ok(Expr::number(Type::I128, power as u128)),
        None => refuse!("it would scale a decimal by 10^{exponent}"),
    }
}
