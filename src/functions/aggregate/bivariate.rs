//! The statistics of two variables: covariance, correlation and linear regression.

use datafusion::functions_aggregate::correlation::Correlation;
use datafusion::functions_aggregate::covariance::{CovariancePopulation, CovarianceSample};
use datafusion::functions_aggregate::regr;

use super::primitives::{count, int64, mean, merge_deviations, sum_counts};
use super::{AggregateCall, AggregateFunction, AggregateImpl, Arguments, Recognizer, is};
use crate::column::Type;
use crate::functions::arithmetic::{DIVIDE, MULTIPLY, SQUARE_ROOT, SUBTRACT};
use crate::functions::refusal::Supported;
use crate::functions::types::Signature::Exact;
use crate::functions::types::is_float64;
use crate::ir::PrimitiveAggregate::Deviations;
use crate::ir::{Expr, Function, Grouping};
use Moment::{Mean, Products};

pub const FUNCTIONS: &[AggregateFunction] = &[
    entry(is::<CovariancePopulation>, &Bivariate(COVARIANCE, |state| state.covariance(0))),
    entry(is::<CovarianceSample>, &Bivariate(COVARIANCE, |state| state.covariance(1))),
    entry(is::<Correlation>, &Bivariate(CORRELATION, |state| state.correlation())),
    entry(|udf| *udf == *regr::regr_slope_udaf(), &Bivariate(REGRESSION, |state| state.slope())),
    entry(
        |udf| *udf == *regr::regr_intercept_udaf(),
        &Bivariate(REGRESSION, |state| state.intercept()),
    ),
    entry(|udf| *udf == *regr::regr_r2_udaf(), &Bivariate(REGRESSION, |state| state.r2())),
    entry(
        |udf| *udf == *regr::regr_avgx_udaf(),
        &Bivariate(REGRESSION, |state| state.if_any(Mean(X))),
    ),
    entry(
        |udf| *udf == *regr::regr_avgy_udaf(),
        &Bivariate(REGRESSION, |state| state.if_any(Mean(Y))),
    ),
    entry(|udf| *udf == *regr::regr_sxx_udaf(), &Bivariate(REGRESSION, |state| state.if_any(XX))),
    entry(|udf| *udf == *regr::regr_syy_udaf(), &Bivariate(REGRESSION, |state| state.if_any(YY))),
    entry(|udf| *udf == *regr::regr_sxy_udaf(), &Bivariate(REGRESSION, |state| state.if_any(XY))),
];

const fn entry(is: Recognizer, implementation: &'static Bivariate) -> AggregateFunction {
    AggregateFunction { is, signature: Exact(&[is_float64, is_float64]), implementation }
}

/// The positions of the arguments.
const Y: usize = 0;
const X: usize = 1;

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Mean(usize),
    /// The sum of the products of two arguments' deviations from their means.
    Products([usize; 2]),
}

const XX: Moment = Products([X, X]);
const YY: Moment = Products([Y, Y]);
const XY: Moment = Products([X, Y]);

const COVARIANCE: &[Moment] = &[Mean(Y), Mean(X), XY];
const CORRELATION: &[Moment] = &[Mean(Y), YY, Mean(X), XX, XY];
const REGRESSION: &[Moment] = &[Mean(X), Mean(Y), XX, YY, XY];

/// The state is the count of the rows that have both values, then these moments of them.
struct Bivariate(&'static [Moment], fn(State) -> Expr);

impl AggregateImpl for Bivariate {
    fn update(&self, _: &AggregateCall, args: Arguments, grouping: &mut Grouping) -> Vec<Expr> {
        // The difference evaluates both, so either can fail.
        let has_both =
            float(&SUBTRACT, args.values[X].clone(), args.values[Y].clone()).is_not_null();
        let value = |at: usize| args.filtered(args.values[at].clone().only_if(has_both.clone()));
        let count = count(value(X), grouping);
        let moments = self.0.iter().map(|moment| match *moment {
            Mean(at) => mean(value(at), count.clone(), grouping),
            Products(pair) => {
                grouping.add(Deviations { weight: Expr::float(1.0), values: pair.map(value) })
            }
        });
        [count.clone()].into_iter().chain(moments).collect()
    }

    fn merge(&self, call: &AggregateCall, state: &[Expr], grouping: &mut Grouping) -> Vec<Expr> {
        let (count, parts) =
            (sum_counts(&state[0], grouping), State { call, moments: self.0, fields: state });
        let moments = self.0.iter().map(|&moment| match moment {
            Mean(_) => {
                mean(float(&MULTIPLY, parts.weight(), parts.get(moment)), count.clone(), grouping)
            }
            Products(pair) => merge_deviations(
                parts.weight(),
                pair.map(|at| parts.get(Mean(at))),
                parts.get(moment),
                grouping,
            ),
        });
        [count.clone()].into_iter().chain(moments).collect()
    }

    fn evaluate(&self, call: &AggregateCall, fields: &[Expr]) -> Supported<Expr> {
        Ok(self.1(State { call, moments: self.0, fields }))
    }

    /// With groups, DataFusion's `corr` keeps plain sums of powers.
    fn can_exchange_state(&self, call: &AggregateCall) -> bool {
        !(self.0 == CORRELATION && call.is_grouped)
    }
}

struct State<'a> {
    call: &'a AggregateCall<'a>,
    moments: &'static [Moment],
    fields: &'a [Expr],
}

impl State<'_> {
    fn weight(&self) -> Expr {
        self.fields[0].clone().converted(Type::F64)
    }

    fn get(&self, moment: Moment) -> Expr {
        self.fields[1 + self.moments.iter().position(|&it| it == moment).expect("it is kept")]
            .clone()
    }

    fn has_over(&self, rows: i128) -> Expr {
        int64(rows).less_than(self.fields[0].clone())
    }

    fn if_any(&self, moment: Moment) -> Expr {
        self.get(moment).only_if(self.has_over(0))
    }

    fn per_row(&self, moment: Moment) -> Expr {
        float(&DIVIDE, self.get(moment), self.weight())
    }

    fn varies(&self, squares: Moment) -> Expr {
        self.has_over(1).and(self.per_row(squares).equals(Expr::float(0.0)).not())
    }

    fn covariance(&self, lost_rows: i128) -> Expr {
        let freedom = float(&SUBTRACT, self.weight(), Expr::float(lost_rows as f64));
        float(&DIVIDE, self.get(XY), freedom).only_if(self.has_over(lost_rows))
    }

    /// It is NULL if just one mean is NaN. Without groups, DataFusion makes NaN of an infinite one too.
    fn correlation(&self) -> Expr {
        let [x, y] = [X, Y].map(|at| {
            let mean = self.get(Mean(at));
            let mean =
                if self.call.is_grouped { mean } else { float(&SUBTRACT, mean.clone(), mean) };
            let infinity = |sign: f64| Expr::float(sign * f64::INFINITY);
            mean.clone().less_than(infinity(-1.0)).not().and(infinity(1.0).less_than(mean).not())
        });
        let root = |squares| Expr::call(&SQUARE_ROOT, Type::F64, [self.per_row(squares)]);
        let result = float(&DIVIDE, float(&DIVIDE, self.per_row(XY), root(YY)), root(XX));
        let is_defined = Expr::all(&[x.clone(), y.clone(), self.varies(XX), self.varies(YY)]);
        Expr::float(f64::NAN).if_else(x.not().and(y.not()), result.only_if(is_defined))
    }

    fn slope(&self) -> Expr {
        float(&DIVIDE, self.per_row(XY), self.per_row(XX)).only_if(self.varies(XX))
    }

    fn intercept(&self) -> Expr {
        float(&SUBTRACT, self.get(Mean(Y)), float(&MULTIPLY, self.slope(), self.get(Mean(X))))
    }

    fn r2(&self) -> Expr {
        let product = |a, b| float(&MULTIPLY, self.per_row(a), self.per_row(b));
        float(&DIVIDE, product(XY, XY), product(XX, YY))
            .only_if(self.varies(XX).and(self.varies(YY)))
    }
}

fn float(operator: &'static Function, a: Expr, b: Expr) -> Expr {
    Expr::call(operator, Type::F64, [a, b])
}
