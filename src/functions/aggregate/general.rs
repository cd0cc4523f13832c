//! The aggregates whose state is one value: counts, sums, extremes, and boolean and bitwise ones.

use arrow::datatypes::DataType;
use datafusion::functions_aggregate::bit_and_or_xor::{bit_and_udaf, bit_or_udaf, bit_xor_udaf};
use datafusion::functions_aggregate::bool_and_or::{BoolAnd, BoolOr};
use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::sum::Sum;

use super::primitives::{count, sum, sum_counts};
use super::{AggregateCall, AggregateFunction, AggregateImpl, Arguments, is};
use crate::column::{Type, is_row_encoded};
use crate::functions::decimal::{check_precision, digits, narrowed};
use crate::functions::refusal::Supported;
use crate::functions::types::Signature::{self, Exact, Variadic};
use crate::functions::types::{device_type, has_visible_nulls};
use crate::ir::{Expr, Grouping, PrimitiveAggregate as Primitive};
use crate::strict::CheckedSum;

pub const FUNCTIONS: &[AggregateFunction] = &[
    AggregateFunction { is: is::<Count>, signature: COUNTABLE, implementation: &CountValues },
    AggregateFunction { is: is::<Sum>, signature: Exact(&[is_summable]), implementation: &SUM },
    AggregateFunction { is: is::<CheckedSum>, signature: ANY, implementation: &WideSum },
    AggregateFunction { is: is::<Min>, signature: ORDERED, implementation: &MIN },
    AggregateFunction { is: is::<Max>, signature: ORDERED, implementation: &MAX },
    AggregateFunction { is: is::<BoolAnd>, signature: ORDERED, implementation: &MIN },
    AggregateFunction { is: is::<BoolOr>, signature: ORDERED, implementation: &MAX },
    AggregateFunction { is: |udf| *udf == *bit_and_udaf(), signature: BITS, implementation: &AND },
    AggregateFunction { is: |udf| *udf == *bit_or_udaf(), signature: BITS, implementation: &OR },
    AggregateFunction { is: |udf| *udf == *bit_xor_udaf(), signature: BITS, implementation: &XOR },
];

const ANY: Signature = Exact(&[|_| true]);
const COUNTABLE: Signature = Variadic(has_visible_nulls);
/// The row format sorts a nested value's NULLs otherwise than `min` and `max` do.
const ORDERED: Signature = Exact(&[|ty| !ty.is_nested()]);
const BITS: Signature = Exact(&[|ty| !is_row_encoded(ty)]);

const SUM: Reduce = Reduce { primitive: Primitive::Sum, is_idempotent: false, is_bitwise: false };
const MIN: Reduce = Reduce { primitive: Primitive::Min, is_idempotent: true, is_bitwise: false };
const MAX: Reduce = Reduce { primitive: Primitive::Max, is_idempotent: true, is_bitwise: false };
const AND: Reduce = Reduce { primitive: Primitive::BitAnd, is_idempotent: true, is_bitwise: true };
const OR: Reduce = Reduce { primitive: Primitive::BitOr, is_idempotent: true, is_bitwise: true };
const XOR: Reduce = Reduce { primitive: Primitive::BitXor, is_idempotent: false, is_bitwise: true };

fn is_summable(data_type: &DataType) -> bool {
    use DataType::{Duration, Float64, Int64, UInt64};
    matches!(data_type, Int64 | UInt64 | Float64 | Duration(_)) || digits(data_type).is_some()
}

/// Counts the rows in which no argument is NULL.
struct CountValues;

impl AggregateImpl for CountValues {
    fn update(&self, _: &AggregateCall, args: Arguments, grouping: &mut Grouping) -> Vec<Expr> {
        let others = args.values[1..].iter().map(Expr::is_not_null);
        vec![count(args.filtered(others.fold(args.values[0].clone(), Expr::only_if)), grouping)]
    }

    fn merge(&self, _: &AggregateCall, state: &[Expr], grouping: &mut Grouping) -> Vec<Expr> {
        vec![sum_counts(&state[0], grouping)]
    }
}

/// One primitive aggregate. Its state is its result, and states merge as values do.
struct Reduce {
    primitive: fn(Expr) -> Primitive,
    is_idempotent: bool,
    /// Whether the primitive takes a `u64`, whatever the argument's type.
    is_bitwise: bool,
}

impl AggregateImpl for Reduce {
    fn update(&self, call: &AggregateCall, args: Arguments, grouping: &mut Grouping) -> Vec<Expr> {
        self.merge(call, &[args.value()], grouping)
    }

    fn merge(&self, _: &AggregateCall, state: &[Expr], grouping: &mut Grouping) -> Vec<Expr> {
        let ty = if self.is_bitwise { Type::U64 } else { state[0].ty };
        let aggregate = (self.primitive)(state[0].clone().converted(ty));
        vec![grouping.add(aggregate).converted(state[0].ty)]
    }

    fn supports(&self, call: &AggregateCall) -> bool {
        Type::of(&call.input) == Type::of(&call.output)
    }

    fn ignores_duplicates(&self) -> bool {
        self.is_idempotent
    }
}

/// The state has 128 bits, and the result must fit its own type.
struct WideSum;

impl AggregateImpl for WideSum {
    fn update(&self, _: &AggregateCall, args: Arguments, grouping: &mut Grouping) -> Vec<Expr> {
        vec![sum(args.value().converted(Type::I128), grouping)]
    }

    fn merge(&self, _: &AggregateCall, state: &[Expr], grouping: &mut Grouping) -> Vec<Expr> {
        vec![sum(state[0].clone(), grouping)]
    }

    fn evaluate(&self, call: &AggregateCall, state: &[Expr]) -> Supported<Expr> {
        let sum = match digits(&call.output) {
            Some((precision, _)) => check_precision(state[0].clone(), precision)?,
            None => state[0].clone(),
        };
        Ok(narrowed(sum, device_type(&call.output)?))
    }
}
