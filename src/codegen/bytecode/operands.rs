//! The arguments of the interpreter's calls: which need no instructions, and which a parameter takes.

use std::sync::Arc;

use super::overload::Param;
use crate::column::Type;
use crate::ir::{CONVERT, Expr, Interval, Literal, Op, RowVariable, Scalar};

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
    match without_conversions(expr).op {
        Row(variable) => variable != RowVariable::SOURCE,
        Literal(_) | Null | One | Computed(_) | Scratch(_) | Join(_) | Lambda(_) => true,
        _ => false,
    }
}

fn fits(expr: &Expr, ty: Type) -> bool {
    expr.properties.range.or(Interval::of_type(expr.ty)).is_some_and(|range| range.fits(ty))
}

/// An integer is the same in each type that it fits.
pub fn without_conversions(mut expr: &Expr) -> &Expr {
    while matches!(expr.op, Op::Within(_))
        || expr.op == Op::Call(&CONVERT) && fits(&expr.args[0], expr.ty)
    {
        expr = &expr.args[0];
    }
    expr
}

pub fn accepts(param: Param, arg: Arg) -> bool {
    let Arg::Expr(expr) = arg else { return !param.is_source_row() };
    match param {
        Param::Value(ty) | Param::Lambda(ty) => expr.ty == ty,
        Param::Widened(ty) => expr.ty == ty || fits(expr, ty),
        _ if param.is_source_row() => without_conversions(expr).op == Op::Row(RowVariable::SOURCE),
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
