//! Translates `+ - * / %` and negation, with Arrow's rules for the scale of a decimal.

use arrow::datatypes::{DECIMAL128_MAX_SCALE, DataType};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::BinaryExpr;

use super::expr::{Typed, check_same_type};
use super::refusal::{Supported, refuse};
use crate::column::Type;
use crate::pipeline::{Expr, Function};

pub fn translate(binary: &BinaryExpr, left: Typed, right: Typed) -> Supported<Expr> {
    let (plain, decimal) = match binary.op() {
        Operator::Plus => (Function::ADD, Function::DECIMAL_ADD),
        Operator::Minus => (Function::SUBTRACT, Function::DECIMAL_SUBTRACT),
        Operator::Multiply => (Function::MULTIPLY, Function::DECIMAL_MULTIPLY),
        Operator::Divide => (Function::DIVIDE, Function::DECIMAL_DIVIDE),
        Operator::Modulo => (Function::MODULO, Function::DECIMAL_MODULO),
        _ => refuse!("{binary} has no GPU implementation"),
    };
    match (&left.data_type, &right.data_type) {
        (&DataType::Decimal128(_, a @ 0..), &DataType::Decimal128(_, b @ 0..)) => {
            let (left_shift, right_shift) = match binary.op() {
                Operator::Multiply if a + b > DECIMAL128_MAX_SCALE => {
                    refuse!("{binary} overflows its scale")
                }
                Operator::Multiply => return Ok(decimal.call(Type::I128, [left.expr, right.expr])),
                Operator::Divide => ((a + 4).min(DECIMAL128_MAX_SCALE) - a + b, 0),
                _ => (a.max(b) - a, a.max(b) - b),
            };
            let operands =
                [left.expr, power_of_ten(left_shift)?, right.expr, power_of_ten(right_shift)?];
            Ok(decimal.call(Type::I128, operands))
        }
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

pub fn negate(operand: Typed) -> Supported<Expr> {
    let Typed { expr, data_type } = operand;
    match data_type {
        DataType::Decimal128(..) => Ok(Function::DECIMAL_MULTIPLY
            .call(Type::I128, [expr, Expr::number(Type::I128, u128::MAX)])),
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
