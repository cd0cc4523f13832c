//! Statistical aggregates.

use datafusion::functions_aggregate::regr::regr_count_udaf;
use datafusion::functions_aggregate::stddev::{Stddev, StddevPop};
use datafusion::functions_aggregate::variance::{VariancePopulation, VarianceSample};

use super::primitives::{count, int64, mean, merge_deviations, sum_counts};
use super::{AggregateCall, AggregateFunction, AggregateImpl, Arguments, Recognizer, is};
use crate::column::Type;
use crate::functions::arithmetic::{ADD, DIVIDE, MULTIPLY, SQUARE_ROOT, SUBTRACT};
use crate::functions::refusal::Supported;
use crate::functions::types::Signature::Exact;
use crate::functions::types::is_float64;
use crate::ir::PrimitiveAggregate::Deviations;
use crate::ir::{Expr, Grouping};

pub const FUNCTIONS: &[AggregateFunction] = &[
    variance(is::<VarianceSample>, &Variance { is_sample: true, takes_root: false }),
    variance(is::<VariancePopulation>, &Variance { is_sample: false, takes_root: false }),
    variance(is::<Stddev>, &Variance { is_sample: true, takes_root: true }),
    variance(is::<StddevPop>, &Variance { is_sample: false, takes_root: true }),
    AggregateFunction {
        is: |udf| *udf == *regr_count_udaf(),
        signature: Exact(&[is_float64, is_float64]),
        implementation: &RegrCount,
    },
];

const fn variance(is: Recognizer, implementation: &'static Variance) -> AggregateFunction {
    AggregateFunction { is, signature: Exact(&[is_float64]), implementation }
}

/// The state is the count, the mean, then the sum of squared deviations.
struct Variance {
    is_sample: bool,
    takes_root: bool,
}

impl AggregateImpl for Variance {
    fn update(&self, _: &AggregateCall, args: Arguments, grouping: &mut Grouping) -> Vec<Expr> {
        let count = count(args.value(), grouping);
        let squares = Deviations { weight: Expr::float(1.0), values: [args.value(), args.value()] };
        vec![count.clone(), mean(args.value(), count, grouping), grouping.add(squares)]
    }

    fn merge(&self, _: &AggregateCall, state: &[Expr], grouping: &mut Grouping) -> Vec<Expr> {
        let (count, weight) =
            (sum_counts(&state[0], grouping), state[0].clone().converted(Type::F64));
        let total = Expr::call(&MULTIPLY, Type::F64, [weight.clone(), state[1].clone()]);
        let means = [state[1].clone(), state[1].clone()];
        let squares = merge_deviations(weight, means, state[2].clone(), grouping);
        vec![count.clone(), mean(total, count, grouping), squares]
    }

    fn evaluate(&self, call: &AggregateCall, state: &[Expr]) -> Supported<Expr> {
        let count = state[0].clone();
        let freedom =
            Expr::call(&SUBTRACT, Type::I64, [count.clone(), int64(self.is_sample.into())]);
        let operands = [state[2].clone(), freedom.clone().converted(Type::F64)];
        let mut result = Expr::call(&DIVIDE, Type::F64, operands);
        if !call.is_grouped {
            // There DataFusion gives 0 for one value, even if it is NaN.
            result = Expr::float(0.0).if_else(count.equals(int64(1)), result);
        }
        if self.takes_root {
            result = Expr::call(&SQUARE_ROOT, Type::F64, [result]);
        }
        Ok(result.only_if(int64(0).less_than(freedom)))
    }
}

/// The state is the count, then five moments. Only the other regressions read those, so they are 0.
struct RegrCount;

impl RegrCount {
    fn state(count: Expr) -> Vec<Expr> {
        [vec![count.converted(Type::U64)], vec![Expr::float(0.0); 5]].concat()
    }
}

impl AggregateImpl for RegrCount {
    fn update(&self, _: &AggregateCall, args: Arguments, grouping: &mut Grouping) -> Vec<Expr> {
        // The sum is NULL if either is, and evaluates both, so either can fail.
        let pair = Expr::call(&ADD, Type::F64, args.values.clone());
        Self::state(count(args.filtered(pair), grouping))
    }

    fn merge(&self, _: &AggregateCall, state: &[Expr], grouping: &mut Grouping) -> Vec<Expr> {
        Self::state(sum_counts(&state[0], grouping))
    }
}
