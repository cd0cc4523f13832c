//! Adds primitive aggregates to a grouping. Each function returns an expression over its result.

use crate::column::Type;
use crate::functions::arithmetic::{ADD, DIVIDE};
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

/// The sum of floats over a count. With no rows it is 0, as in DataFusion's states.
pub fn mean(value: Expr, count: Expr, grouping: &mut Grouping) -> Expr {
    let mean =
        Expr::call(&DIVIDE, Type::F64, [sum(value, grouping), count.clone().converted(Type::F64)]);
    mean.if_else(int64(0).less_than(count), Expr::float(0.0))
}

/// Adds up the deviations `within` some parts, and those between their means.
pub fn merge_deviations(
    weight: Expr,
    means: [Expr; 2],
    within: Expr,
    grouping: &mut Grouping,
) -> Expr {
    let values = means.map(|mean| mean.only_if(Expr::float(0.0).less_than(weight.clone())));
    let between = grouping.add(PrimitiveAggregate::Deviations { weight, values });
    Expr::call(&ADD, Type::F64, [coalesce(sum(within, grouping), Expr::float(0.0)), between])
}

fn coalesce(value: Expr, default: Expr) -> Expr {
    value.clone().if_else(value.is_not_null(), default)
}

pub fn int64(number: i128) -> Expr {
    Expr::number(Type::I64, number)
}
