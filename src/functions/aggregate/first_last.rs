//! The aggregates that give one row's value.

use datafusion::functions_aggregate::any_value::AnyValue;
use datafusion::functions_aggregate::first_last::{FirstValue, LastValue};

use super::entry::{AggregateCall, AggregateFunction, AggregateImpl, Arguments, is};
use super::primitives::{count, int64};
use crate::functions::signature::Signature::Exact;
use crate::functions::signature::has_visible_nulls;
use crate::ir::{Expr, Grouping, PrimitiveAggregate};

pub const FUNCTIONS: &[AggregateFunction] = &[
    AggregateFunction {
        is: is::<FirstValue>,
        signature: Exact(&[has_visible_nulls]),
        implementation: &FirstOrLast { last: false, always_ignores_nulls: false },
    },
    AggregateFunction {
        is: is::<LastValue>,
        signature: Exact(&[has_visible_nulls]),
        implementation: &FirstOrLast { last: true, always_ignores_nulls: false },
    },
    AggregateFunction {
        is: is::<AnyValue>,
        signature: Exact(&[has_visible_nulls]),
        implementation: &FirstOrLast { last: false, always_ignores_nulls: true },
    },
];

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
        vec![grouping.add(state[0].ty, aggregate), int64(0).less_than(rows)]
    }

    fn ignores_duplicates(&self) -> bool {
        true
    }
}
