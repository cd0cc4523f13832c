//! The aggregates that need each group's rows in some order: percentiles, and the first or last value.
//!
//! A window gives the result to the first row of each group, and NULL to the others. Any aggregate that
//! skips NULLs then finds it.

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::functions_aggregate::first_last::{FirstValue, LastValue};
use datafusion::functions_aggregate::median::Median;
use datafusion::functions_aggregate::percentile_cont::PercentileCont;

use super::{
    AggregateCall, AggregateFunction, AggregateImpl, Arguments, OrderBy, Pick, Picker, Recognizer,
    is,
};
use crate::column::Type;
use crate::functions::arithmetic::{DIVIDE, MULTIPLY};
use crate::functions::decimal::digits;
use crate::functions::intrinsics::MIDPOINT;
use crate::functions::refusal::{Supported, refuse};
use crate::functions::types::Signature::{self, Exact};
use crate::functions::types::{has_visible_nulls, is_float64};
use crate::functions::window::positions::{minus, plus, search, shifted, value_at};
use crate::ir::{
    Expr, Frame, Grouping, Interval, Literal, Op, PrimitiveAggregate, Scalar, SortKey,
};

pub const FUNCTIONS: &[AggregateFunction] = &[
    entry(
        is::<Median>,
        Exact(&[|ty| is_float(ty) || digits(ty).is_some()]),
        &Ordered(OrderBy::Never, median),
    ),
    entry(
        is::<PercentileCont>,
        Exact(&[is_float, is_float64]),
        &Ordered(OrderBy::Optional, percentile),
    ),
    entry(
        is::<FirstValue>,
        ANY,
        &Ordered(OrderBy::Required, |call, args, group| extreme(call, args, group, false)),
    ),
    entry(
        is::<LastValue>,
        ANY,
        &Ordered(OrderBy::Required, |call, args, group| extreme(call, args, group, true)),
    ),
];

const ANY: Signature = Exact(&[has_visible_nulls]);
const NULLS_LAST: SortOptions = SortOptions { descending: false, nulls_first: false };
/// DataFusion interpolates in steps of one over this.
const INTERPOLATION_STEPS: f64 = 1e6;

const fn entry(
    is: Recognizer,
    signature: Signature,
    implementation: &'static Ordered,
) -> AggregateFunction {
    AggregateFunction { is, signature, implementation }
}

fn is_float(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Float32 | DataType::Float64)
}

struct Ordered(OrderBy, Picker);

impl AggregateImpl for Ordered {
    fn order_by(&self) -> OrderBy {
        self.0
    }

    fn picker(&self) -> Option<Picker> {
        Some(self.1)
    }

    fn update(&self, call: &AggregateCall, args: Arguments, grouping: &mut Grouping) -> Vec<Expr> {
        self.merge(call, &[args.value()], grouping)
    }

    fn merge(&self, _: &AggregateCall, state: &[Expr], grouping: &mut Grouping) -> Vec<Expr> {
        vec![grouping.add(PrimitiveAggregate::Max(state[0].clone()))]
    }

    fn can_exchange_state(&self, _: &AggregateCall) -> bool {
        false
    }
}

/// `choose` takes the rank of the greatest value that is not NULL, and the value of each rank.
fn by_rank(
    value: Expr,
    group: Frame,
    choose: impl FnOnce(Expr, &dyn Fn(Expr) -> Expr) -> Expr,
) -> Pick {
    let has_nulls = value_at(value.clone(), shifted(group.end.clone(), -1)).is_null();
    let end = search(group.clone(), value.clone(), |other| other.is_null());
    let end = end.if_else(has_nulls, group.end);
    let last = shifted(minus(end, group.begin.clone()), -1).within(Interval::of_type(Type::U32));
    let ranked = |rank| value_at(value.clone(), plus(group.begin.clone(), rank));
    let result = choose(last, &ranked).only_if(value.is_not_null());
    Pick { keys: vec![SortKey { value, options: NULLS_LAST }], result }
}

fn median(_: &AggregateCall, args: &Arguments, group: Frame) -> Supported<Pick> {
    Ok(by_rank(args.values[0].clone(), group, |last, ranked| {
        let half = |count| Expr::call(&DIVIDE, Type::I64, [count, Expr::number(Type::I64, 2)]);
        let (low, high) = (half(last.clone()), half(shifted(last, 1)));
        let (is_odd, [low, high]) = (low.clone().equals(high.clone()), [low, high].map(ranked));
        let (ty, wide) = (low.ty, if low.ty.is_float() { low.ty } else { Type::I128 });
        let mean = Expr::call(&MIDPOINT, wide, [low.clone().converted(wide), high.converted(wide)]);
        low.if_else(is_odd, mean.converted(ty))
    }))
}

fn percentile(_: &AggregateCall, args: &Arguments, group: Frame) -> Supported<Pick> {
    let fraction = match args.values[1].op {
        Op::Literal(Literal::Known(Scalar::Bits(bits))) => f64::from_bits(bits as u64),
        _ => f64::NAN,
    };
    if !(0.0..=1.0).contains(&fraction) {
        refuse!("its percentile is not a literal from 0 to 1");
    }
    let is_descending = args.order.first().is_some_and(|key| key.options.descending);
    let fraction = Expr::float(if is_descending { 1.0 - fraction } else { fraction });
    let times = |a, b| Expr::call(&MULTIPLY, Type::F64, [a, b]);
    let whole = |x: Expr| x.converted(Type::I64).converted(Type::F64);
    Ok(by_rank(args.values[0].clone(), group, |last, ranked| {
        let index = times(fraction, last.converted(Type::F64));
        let (rank, rest) = (index.clone().converted(Type::I64), minus(index.clone(), whole(index)));
        let steps = Expr::float(INTERPOLATION_STEPS);
        let weight =
            Expr::call(&DIVIDE, Type::F64, [whole(times(rest.clone(), steps.clone())), steps]);
        let exact = ranked(rank.clone());
        let [low, high] =
            [exact.clone(), ranked(shifted(rank, 1))].map(|it| it.converted(Type::F64));
        let between = plus(low.clone(), times(minus(high, low), weight)).converted(exact.ty);
        exact.if_else(rest.equals(Expr::float(0.0)), between)
    }))
}

/// The rows that count are sorted to the end that is picked.
fn extreme(call: &AggregateCall, args: &Arguments, group: Frame, is_last: bool) -> Supported<Pick> {
    let value = args.values[0].clone();
    let counts = match call.expr.ignore_nulls() {
        true => Some(value.is_not_null()),
        false => args.filter.clone().map(Expr::or_false),
    };
    let options = SortOptions { descending: !is_last, nulls_first: false };
    let keys = counts.map(|value| SortKey { value, options }).into_iter().chain(args.order.clone());
    let result = if is_last { value_at(value, shifted(group.end, -1)) } else { value };
    Ok(Pick { keys: keys.collect(), result })
}
