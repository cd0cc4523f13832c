//! Translates `+ - * / %`, the bit operators and negation, with Arrow's rules for the scale of a decimal.

use arrow::datatypes::{DECIMAL32_MAX_SCALE, DECIMAL64_MAX_SCALE, DECIMAL128_MAX_SCALE};
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, CaseExpr, NegativeExpr};
use datafusion::physical_expr::utils::collect_columns;

use super::time;
use crate::column::Type;
use crate::functions::arithmetic::{
    ADD, DIVIDE, MODULO, MULTIPLY, NEGATE, SUBTRACT, checked_negate,
};
use crate::functions::bits::{
    BITWISE_AND, BITWISE_OR, BITWISE_XOR, SHIFT_LEFT, SHIFT_RIGHT, bit_operation,
};
use crate::functions::decimal::{
    DECIMAL_ADD, DECIMAL_DIVIDE, DECIMAL_MODULO, DECIMAL_MULTIPLY, DECIMAL_SUBTRACT, digits,
    in_128_bits, power_of_ten,
};
use crate::functions::{Supported, Typed, check_same_type, refuse};
use crate::ir::{Expr, Function};

pub fn translate(binary: &BinaryExpr, left: Typed, right: Typed) -> Supported<Expr> {
    let (plain, decimal) = match binary.op() {
        Operator::Plus => (&ADD, &DECIMAL_ADD),
        Operator::Minus => (&SUBTRACT, &DECIMAL_SUBTRACT),
        Operator::Multiply => (&MULTIPLY, &DECIMAL_MULTIPLY),
        Operator::Divide => (&DIVIDE, &DECIMAL_DIVIDE),
        Operator::Modulo => (&MODULO, &DECIMAL_MODULO),
        _ => return bitwise(binary, left, right),
    };
    if let Some(result) = time::translate(*binary.op(), &left, &right) {
        return Ok(result);
    }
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
            Ok(Expr::call(plain, left.expr.ty, [left.expr, right.expr]))
        }
        (a, b) => refuse!("{binary} has no GPU implementation for {a} and {b}"),
    }
}

fn bit_function(op: &Operator) -> Option<&'static Function> {
    Some(match op {
        Operator::BitwiseAnd => &BITWISE_AND,
        Operator::BitwiseOr => &BITWISE_OR,
        Operator::BitwiseXor => &BITWISE_XOR,
        Operator::BitwiseShiftLeft => &SHIFT_LEFT,
        Operator::BitwiseShiftRight => &SHIFT_RIGHT,
        _ => return None,
    })
}

fn bitwise(binary: &BinaryExpr, left: Typed, right: Typed) -> Supported<Expr> {
    let Some(function) = bit_function(binary.op()).filter(|_| left.data_type.is_integer()) else {
        refuse!("{binary} has no GPU implementation");
    };
    check_same_type(&left.data_type, &right.data_type)?;
    Ok(bit_operation(function, left.expr, right.expr))
}

/// The device computes in 128 bits. A narrower decimal fails wherever its own width overflows.
fn decimal_operation(
    binary: &BinaryExpr,
    function: &'static Function,
    operands: [Expr; 2],
    [a, b]: [i8; 2],
) -> Supported<Expr> {
    let ty = operands[0].ty;
    let max_scale = match ty {
        Type::I32 => DECIMAL32_MAX_SCALE,
        Type::I64 => DECIMAL64_MAX_SCALE,
        _ => DECIMAL128_MAX_SCALE,
    };
    let [left, right] = operands.map(|operand| operand.converted(Type::I128));
    let shifts = match binary.op() {
        Operator::Multiply if a + b > max_scale => refuse!("{binary} overflows its scale"),
        Operator::Multiply => return Ok(in_128_bits(function, [left, right], ty)),
        Operator::Divide => [(a + 4).min(max_scale) - a + b, 0],
        _ => [a.max(b) - a, a.max(b) - b],
    };
    if shifts[0] > max_scale {
        refuse!("{binary} overflows its scale");
    }
    let [left_factor, right_factor] = [power_of_ten(shifts[0])?, power_of_ten(shifts[1])?];
    if ty == Type::I128 || shifts == [0, 0] {
        return Ok(in_128_bits(function, [left, left_factor, right, right_factor], ty));
    }
    // The operands are written twice below, which would double with every level of nesting.
    if [&left, &right].iter().any(|widened| !widened.args[0].args.is_empty()) {
        refuse!("{binary} rescales a computed decimal of under 128 bits");
    }
    // If either is NULL, nothing can fail.
    let has_both = left.is_not_null().and(right.is_not_null());
    let left = in_128_bits(&MULTIPLY, [left, left_factor], ty);
    let right = in_128_bits(&MULTIPLY, [right, right_factor], ty);
    let one = power_of_ten(0)?;
    Ok(in_128_bits(function, [left, one.clone(), right, one], ty).only_if(has_both))
}

/// DataFusion wraps the least integer of an array, but fails on that of a scalar.
pub fn negate(negative: &NegativeExpr, operand: Typed) -> Supported<Expr> {
    let Typed { expr, data_type } = operand;
    match data_type {
        _ if data_type.is_signed_integer() && collect_columns(negative.arg()).is_empty() => {
            if negative.arg().exists(|term| Ok(may_make_array(term)))? {
                refuse!("whether {negative} can fail depends on the path DataFusion takes");
            }
            Ok(checked_negate(expr))
        }
        _ if digits(&data_type).is_some() => {
            let ty = expr.ty;
            Ok(in_128_bits(&DECIMAL_MULTIPLY, [expr, Expr::number(Type::I128, -1)], ty))
        }
        _ if data_type.is_signed_integer() || data_type.is_floating() => {
            Ok(Expr::call(&NEGATE, expr.ty, [expr]))
        }
        _ => refuse!("negating {data_type} has no GPU implementation"),
    }
}

/// Whether DataFusion may give an array for it, though its operands are scalars.
fn may_make_array(term: &PhysicalExprRef) -> bool {
    let is_bitwise = |binary: &BinaryExpr| bit_function(binary.op()).is_some();
    term.is::<CaseExpr>() || term.downcast_ref().is_some_and(is_bitwise)
}
