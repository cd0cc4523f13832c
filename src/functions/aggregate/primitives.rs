//! Adds primitive aggregates to a grouping. Each function returns an expression over its result.

use crate::column::Type;
use crate::ir::{Expr, Grouping, Literal, Op, PrimitiveAggregate, Scalar};

pub fn count(value: Expr, grouping: &mut Grouping) -> Expr {
    let aggregate = match value.op {
        Op::Literal(Literal::Known(Scalar::Bits(_))) => PrimitiveAggregate::CountRows,
        _ => PrimitiveAggregate::Count(value),
    };
    grouping.add(aggregate)
}

pub fn sum(value: Expr, grouping: &mut Grouping) -> Expr {
    grouping.add(PrimitiveAggregate::Sum(value))
}

/// Adds up partial counts. The sum of none is 0.
pub fn sum_counts(counts: &Expr, grouping: &mut Grouping) -> Expr {
    coalesce(sum(counts.clone().converted(Type::I64), grouping), int64(0))
}

pub fn coalesce(value: Expr, default: Expr) -> Expr {
    value.clone().if_else(value.is_not_null(), default)
}

pub fn int64(number: i128) -> Expr {
    Expr::number(Type::I64, number)
}
