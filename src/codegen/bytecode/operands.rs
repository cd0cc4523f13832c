//! The arguments of the interpreter's calls: which need no instructions, and which a parameter takes.

use std::sync::Arc;

use super::overload::{Overload, Param};
use crate::column::Type;
use crate::functions::arithmetic::{ADD, MULTIPLY, SUBTRACT};
use crate::ir::{
    CONVERT, Expr, Function, Interval, Literal, Op, RowVariable, Scalar, ValueProperties,
};

#[derive(Clone, Copy)]
pub enum Arg<'a> {
    Expr(&'a Expr),
    /// An operand or a number, whichever the parameter takes.
    Word(u32),
    Accumulator,
}

/// Whether a call can read it where it lies.
pub fn is_operand(expr: &Expr) -> bool {
    use Op::*;
    let expr = simplified(expr);
    match expr.op {
        Row(variable) => variable != RowVariable::SOURCE,
        Literal(_) | Null | One | Computed(_) | Scratch(_) | Join(_) | Lambda(_) => true,
        _ => constant(expr).is_some(),
    }
}

/// The value of an integer that is computed from literals alone.
pub fn constant(expr: &Expr) -> Option<i128> {
    let ValueProperties { range, nullable, can_fail } = expr.properties;
    let range = range.filter(|range| range.min == range.max && !nullable && !can_fail)?;
    let is_known = match expr.op {
        Op::Call(_) => expr.args.iter().all(|arg| constant(arg).is_some()),
        _ => matches!(expr.op, Op::Literal(Literal::Known(_)) | Op::One),
    };
    is_known.then_some(range.min)
}

/// Whether its low 64 bits tell its value.
pub fn is_narrow(expr: &Expr) -> bool {
    expr.ty != Type::Text && (expr.ty != Type::I128 || fits(expr, Type::I64))
}

fn fits(expr: &Expr, ty: Type) -> bool {
    expr.properties.range.or(Interval::of_type(expr.ty)).is_some_and(|range| range.fits(ty))
}

/// Without the outer operations that change no value. An integer is the same in each type that it fits.
pub fn simplified(mut expr: &Expr) -> &Expr {
    loop {
        expr = match (&expr.op, &expr.args[..]) {
            (Op::Within(_), [inner]) => inner,
            (Op::Call(it), [inner]) if **it == CONVERT && fits(inner, expr.ty) => inner,
            (Op::Call(it), [inner, other]) if is_identity(it, other) => inner,
            _ => return expr,
        };
    }
}

fn is_identity(function: &Function, right: &Expr) -> bool {
    let identities = [(&ADD, 0), (&SUBTRACT, 0), (&MULTIPLY, 1)];
    identities.iter().any(|&(it, identity)| it == function && constant(right) == Some(identity))
}

pub fn takes(overload: &Overload, ty: Type, args: &[Arg]) -> bool {
    overload.result.ty().is_none_or(|result| result == ty)
        && overload.params.len() == args.len()
        && overload.params.iter().zip(args).all(|(&param, &arg)| accepts(param, arg))
}

fn accepts(param: Param, arg: Arg) -> bool {
    let Arg::Expr(expr) = arg else { return param != Param::SOURCE_ROW };
    match param {
        Param::Value(ty) | Param::Lambda(ty) => expr.ty == ty,
        Param::Widened(ty) => expr.ty == ty || fits(expr, ty),
        Param::SOURCE_ROW => simplified(expr).op == Op::Row(RowVariable::SOURCE),
        Param::Other(_) => true,
    }
}

/// To 128 bits, if it is an integer.
pub fn extended(literal: &Literal, ty: Type) -> Literal {
    let extend = move |scalar| match scalar {
        Scalar::Bits(bits) => Scalar::Bits(extended_bits(bits, ty)),
        other => other,
    };
    match literal.clone() {
        Literal::Known(scalar) => Literal::Known(extend(scalar)),
        Literal::Deferred(fetch) => Literal::Deferred(Arc::new(move || fetch().map(extend))),
    }
}

pub fn extended_bits(bits: u128, ty: Type) -> u128 {
    Interval::of_bits(ty, bits).min as u128
}
