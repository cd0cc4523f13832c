//! Translates CAST, step for step as Arrow computes it.

use arrow::datatypes::DataType;

use crate::column::Type;
use crate::functions::arithmetic::{DIVIDE, MULTIPLY, ROUND_FLOAT, TO_INTEGER};
use crate::functions::decimal::{
    DECIMAL_MULTIPLY, DECIMAL_ROUND, DECIMAL_UPSCALE, check_precision, digits, in_128_bits,
    power_of_ten,
};
use crate::functions::text::cast::{
    FORMAT_DECIMAL, FORMAT_FLOAT, FORMAT_INTEGER, PARSE_DECIMAL, PARSE_FLOAT, PARSE_INTEGER,
};
use crate::functions::time::cast_time;
use crate::functions::{Supported, Typed, device_type, refuse};
use crate::ir::Expr;

pub fn translate(Typed { expr, data_type: from }: Typed, to: &DataType) -> Supported<Expr> {
    let ty = device_type(to)?;
    // Arrow checks that the distinct values fit a dictionary's keys, and rounds to half floats.
    if matches!(to, DataType::Dictionary(..) | DataType::Float16) {
        refuse!("a cast to {to} has no GPU implementation");
    }
    let is_plain_number = from.is_integer() || from.is_floating();
    // Decimals of every width are computed in 128 bits.
    Ok(match (digits(&from), digits(to)) {
        _ if from == *to || (from.is_string() && to.is_string()) => expr,
        _ if from.is_integer() && to.is_string() => {
            Expr::call(&FORMAT_INTEGER, ty, [expr.converted(Type::I128)])
        }
        _ if from.is_floating() && to.is_string() => Expr::call(&FORMAT_FLOAT, ty, [expr]),
        _ if from.is_string() && to.is_integer() => {
            Expr::call(&TO_INTEGER, ty, [Expr::call(&PARSE_INTEGER, Type::I128, [expr])])
        }
        _ if from.is_string() && to.is_floating() => Expr::call(&PARSE_FLOAT, ty, [expr]),
        // Arrow has its own way to narrow what it has parsed to 32 or 64 bits.
        (_, Some((precision, scale @ 0..))) if from.is_string() && ty == Type::I128 => {
            let operands = [expr, Expr::count(scale as usize)];
            check_precision(Expr::call(&PARSE_DECIMAL, ty, operands), precision)?
        }
        (Some((precision, scale @ 0..)), _) if to.is_string() && scale as u8 <= precision => {
            let [precision, scale] = [precision.into(), scale as usize].map(Expr::count);
            Expr::call(&FORMAT_DECIMAL, ty, [expr.converted(Type::I128), precision, scale])
        }
        _ if from == DataType::Boolean && to.is_integer() => expr.converted(ty),
        _ if is_plain_number && to.is_floating() => expr.converted(ty),
        _ if is_plain_number && to.is_integer() => Expr::call(&TO_INTEGER, ty, [expr]),
        (_, Some((precision, scale @ 0..))) if from.is_integer() => {
            // Arrow first wraps the integer to the decimal's width.
            let operands = [expr.converted(ty), power_of_ten(scale)?];
            check_precision(in_128_bits(&DECIMAL_MULTIPLY, operands, ty), precision)?
        }
        (_, Some((precision, scale @ 0..))) if from.is_floating() => {
            let operands = [float_power_of_ten(scale), expr.converted(Type::F64)];
            let scaled = Expr::call(&MULTIPLY, Type::F64, operands);
            let rounded = Expr::call(&ROUND_FLOAT, Type::F64, [scaled]);
            check_precision(Expr::call(&TO_INTEGER, ty, [rounded]), precision)?
        }
        (Some((_, scale @ 0..)), _) if to.is_floating() => {
            let operands = [expr.converted(Type::F64), float_power_of_ten(scale)];
            Expr::call(&DIVIDE, Type::F64, operands).converted(ty)
        }
        (Some((_, scale @ 0..)), _) if to.is_integer() => {
            let operands = [expr.converted(Type::I128), power_of_ten(scale)?];
            Expr::call(&TO_INTEGER, ty, [Expr::call(&DIVIDE, Type::I128, operands)])
        }
        (Some((from_precision, from_scale @ 0..)), Some((precision, scale @ 0..))) => {
            rescale(expr.converted(Type::I128), scale - from_scale, from_precision, precision, ty)?
        }
        _ => match cast_time(expr, &from, to) {
            Some(cast) => cast,
            None => refuse!("a cast from {from} to {to} has no GPU implementation"),
        },
    })
}

/// Arrow checks nothing when the declared precisions show that every legal value fits.
fn rescale(value: Expr, shift: i8, from_precision: u8, precision: u8, ty: Type) -> Supported<Expr> {
    let spare_digits = i32::from(precision) - i32::from(from_precision) - i32::from(shift);
    let (function, always_fits) = match shift {
        ..0 => (&DECIMAL_ROUND, spare_digits > 0),
        _ if spare_digits >= 0 => (&MULTIPLY, true),
        _ => (&DECIMAL_UPSCALE, false),
    };
    let rescaled = Expr::call(function, Type::I128, [value, power_of_ten(shift.abs())?]);
    match ty {
        _ if always_fits => Ok(rescaled.converted(ty)),
        Type::I128 => check_precision(rescaled, precision),
        _ => check_precision(Expr::call(&TO_INTEGER, ty, [rescaled]), precision),
    }
}

fn float_power_of_ten(exponent: i8) -> Expr {
    Expr::float(10f64.powi(exponent.into()))
}
