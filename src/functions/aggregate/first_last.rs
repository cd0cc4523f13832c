//! The aggregates that give one row's value.

use datafusion::functions_aggregate::any_value::AnyValue;
use datafusion::functions_aggregate::first_last::{FirstValue, LastValue};

use super::primitives::{count, int64};
use super::{AggregateCall, AggregateFunction, AggregateImpl, Arguments, Recognizer, is};
use crate::functions::types::Signature::Exact;
use crate::functions::types::has_visible_nulls;
use crate::ir::{Expr, Grouping, PrimitiveAggregate};

pub const FUNCTIONS: &[AggregateFunction] = &[
    entry(is::<FirstValue>, &FirstOrLast { last: false, always_ignores_nulls: false }),
    entry(is::<LastValue>, &FirstOrLast { last: true, always_ignores_nulls: false }),
    entry(is::<AnyValue>, &FirstOrLast { last: false, always_ignores_nulls: true }),
];

const fn entry(is: Recognizer, implementation: &'static FirstOrLast) -> AggregateFunction {
    AggregateFunction { is, signature: Exact(&[has_visible_nulls]), implementation }
}

/// The state is the value, then whether there was a row.
struct FirstOrLast {
    last: bool,
    always_ignores_nulls: bool,
}

impl AggregateImpl for FirstOrLast {
    fn update(&self, call: &AggregateCall, args: Arguments, grouping: &mut Grouping) -> Vec<Expr> {
        let value = args.value();
        let is_set = match self.always_ignores_nulls || call.expr.ignore_nulls() {
            true => value.is_not_null(),
            false => args.filter.unwrap_or(Expr::boolean(true)),
        };
        self.merge(call, &[value, is_set], grouping)
    }

    fn merge(&self, _: &AggregateCall, state: &[Expr], grouping: &mut Grouping) -> Vec<Expr> {
        let (value, filter) = (state[0].clone(), state[1].clone());
        let rows = count(Expr::boolean(true).only_if(filter.clone()), grouping);
        let aggregate = PrimitiveAggregate::FirstOrLast { last: self.last, value, filter };
        vec![grouping.add(aggregate), int64(0).less_than(rows)]
    }

    fn ignores_duplicates(&self) -> bool {
        true
    }
}
