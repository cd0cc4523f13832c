//! `round`, `trunc`, `floor` and `ceil`. The number of places must be a literal.

use arrow::datatypes::{
    DECIMAL32_MAX_PRECISION, DECIMAL64_MAX_PRECISION, DECIMAL128_MAX_PRECISION, DataType,
};
use datafusion::functions::math::ceil::CeilFunc;
use datafusion::functions::math::floor::FloorFunc;
use datafusion::functions::math::round::RoundFunc;
use datafusion::functions::math::trunc::TruncFunc;
use datafusion::logical_expr::ScalarUDF;

use super::Implementation::Compose;
use super::{Composer, ScalarFunction, is, is_scalar};
use crate::column::Type;
use crate::functions::arithmetic::{
    DIVIDE, MULTIPLY, ROUND_FLOAT, WithConstant, as_constant, float_of, in_64_bits, with_constant,
};
use crate::functions::bounds::{CHECK_ROUNDING, bounded};
use crate::functions::decimal::{DECIMAL_MULTIPLY, DECIMAL_ROUND, digits};
use crate::functions::intrinsics::NORMALIZE_ZERO;
use crate::functions::types::Signature::Variadic;
use crate::functions::types::Typed;
use crate::ir::{Expr, Function, Interval, device_functions};

pub const FUNCTIONS: &[ScalarFunction] = &[
    of_numbers(is::<RoundFunc>, round),
    of_numbers(is::<TruncFunc>, trunc),
    of_numbers(is::<FloorFunc>, |args, _| to_whole(&args[0], &FLOOR_FLOAT, Expr::floor_to)),
    of_numbers(is::<CeilFunc>, |args, _| {
        to_whole(&args[0], &CEIL_FLOAT, |x, one| x.times(-1).floor_to(one).times(-1))
    }),
];

device_functions! {
    TRUNC_FLOAT = Function { name: "trunc_float", ..ROUND_FLOAT };
    FLOOR_FLOAT = Function { name: "floor_float", ..ROUND_FLOAT };
    CEIL_FLOAT = Function { name: "ceil_float", ..ROUND_FLOAT };
}

const fn of_numbers(is: fn(&ScalarUDF) -> bool, compose: Composer) -> ScalarFunction {
    ScalarFunction {
        is,
        signature: Variadic(DataType::is_numeric),
        implementation: Compose(compose),
    }
}

fn round(args: &[Typed], result: &DataType) -> Option<Expr> {
    let (x, places) = (args[0].expr.clone(), places(args)?);
    let ty = x.ty;
    if ty.is_float() {
        return Some(scaled_by(10f64.powi(places), &ROUND_FLOAT, x));
    }
    let all = Interval::of_type(ty)?;
    // With more whole digits to drop than the type has, the result is 0.
    let (scale, whole_digits, bounds) = match (digits(&args[0].data_type), digits(result)) {
        (None, _) => (0, all.max.ilog10() as i32, all),
        (Some((precision, scale @ 0..)), Some((new_precision, _))) => {
            let is_checked = scale == 0 && new_precision == max_precision(ty);
            let bounds = if is_checked { of_precision(new_precision)? } else { all };
            (scale.into(), i32::from(precision) - i32::from(scale), bounds)
        }
        _ => return None,
    };
    let units = |x: Expr| {
        Some(with_constant(&DECIMAL_ROUND, x.converted(Type::I128), ten_to(scale - places)?))
    };
    Some(match places {
        _ if places >= scale => x,
        0.. => units(x)?.converted(ty),
        _ if -places > whole_digits => x.times(0),
        _ => {
            let rounded = with_constant(&DECIMAL_MULTIPLY, units(x)?, ten_to(-places)?);
            bounded(&CHECK_ROUNDING, rounded, bounds).converted(ty)
        }
    })
}

fn trunc(args: &[Typed], _: &DataType) -> Option<Expr> {
    let (x, places) = (args[0].expr.clone(), places(args)?);
    Some(match x.ty {
        // DataFusion turns -0.0 into 0.0 only in an array, and only without the second argument.
        Type::F32 | Type::F64 if args.len() == 1 && is_scalar(&args[0]) => return None,
        Type::F32 | Type::F64 if args.len() == 1 => {
            in_64_bits(&TRUNC_FLOAT, Expr::call(&NORMALIZE_ZERO, x.ty, [x]))
        }
        Type::F32 => scaled_by(10f32.powi(places).into(), &TRUNC_FLOAT, x),
        Type::F64 => scaled_by(10f64.powi(places), &TRUNC_FLOAT, x),
        ty => match i32::from(digits(&args[0].data_type)?.1) - places {
            ..=0 => x,
            dropped if dropped >= max_precision(ty).into() => x.times(0),
            dropped => x.over(ten_to(dropped)?).times(ten_to(dropped)?),
        },
    })
}

/// A decimal keeps its type, and so fails if it gains a digit too many.
fn to_whole(
    arg: &Typed,
    of_float: &'static Function,
    to_multiple: fn(Expr, i128) -> Expr,
) -> Option<Expr> {
    let (x, ty) = (arg.expr.clone(), arg.expr.ty);
    if ty.is_float() {
        return Some(in_64_bits(of_float, x));
    }
    let (precision, scale @ 1..) = digits(&arg.data_type)? else { return Some(x) };
    let whole = to_multiple(x.converted(Type::I128), ten_to(scale.into())?);
    Some(bounded(&CHECK_ROUNDING, whole, of_precision(precision)?).converted(ty))
}

/// `function(x * factor) / factor`, each step in the float's own type.
fn scaled_by(factor: f64, function: &'static Function, x: Expr) -> Expr {
    if factor == 1.0 {
        return in_64_bits(function, x);
    }
    let (ty, factor) = (x.ty, float_of(x.ty, factor));
    let scaled = Expr::call(&MULTIPLY, ty, [x, factor.clone()]);
    Expr::call(&DIVIDE, ty, [in_64_bits(function, scaled), factor])
}

fn places(args: &[Typed]) -> Option<i32> {
    let places = args.get(1).map_or(Some(0), |places| as_constant(&places.expr))?;
    i16::try_from(places).ok().map(i32::from)
}

fn ten_to(exponent: i32) -> Option<i128> {
    10i128.checked_pow(exponent.try_into().ok()?)
}

fn of_precision(precision: u8) -> Option<Interval> {
    Interval::new(0, ten_to(precision.into())? - 1).with_negation()
}

fn max_precision(decimal: Type) -> u8 {
    match decimal {
        Type::I32 => DECIMAL32_MAX_PRECISION,
        Type::I64 => DECIMAL64_MAX_PRECISION,
        _ => DECIMAL128_MAX_PRECISION,
    }
}
