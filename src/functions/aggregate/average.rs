//! `avg`.

use arrow::datatypes::DataType;
use datafusion::functions_aggregate::average::Avg;

use super::primitives::{count, int64, sum, sum_counts};
use super::{AggregateCall, AggregateFunction, AggregateImpl, Arguments, is};
use crate::column::Type;
use crate::functions::arithmetic::DIVIDE;
use crate::functions::decimal::{
    DECIMAL_DIVIDE, HIGH_HALF, LOW_HALF, WIDE_MEAN, check_precision, digits, power_of_ten,
};
use crate::functions::refusal::Supported;
use crate::functions::types::Signature::Exact;
use crate::functions::types::device_type;
use crate::ir::{Expr, Grouping};

pub const FUNCTIONS: &[AggregateFunction] = &[AggregateFunction {
    is: is::<Avg>,
    signature: Exact(&[|ty| {
        matches!(ty, DataType::Float64 | DataType::Duration(_))
            || matches!(digits(ty), Some((_, 0..)))
    }]),
    implementation: &Average,
}];

/// Above this precision DataFusion sums for an average in 256 bits.
const WIDEST_NARROW_AVERAGE: u8 = 25;

/// The state is the count, then the sum. A wide sum is two: of the values' high and low halves.
struct Average;

impl AggregateImpl for Average {
    fn update(&self, call: &AggregateCall, args: Arguments, grouping: &mut Grouping) -> Vec<Expr> {
        let (count, value) =
            (count(args.value(), grouping), args.value().converted(sum_type(call)));
        let half = |half| Expr::call(half, Type::I128, [value.clone()]);
        let terms =
            if is_wide(call) { vec![half(&HIGH_HALF), half(&LOW_HALF)] } else { vec![value] };
        state_of(count, terms, grouping)
    }

    fn merge(&self, call: &AggregateCall, state: &[Expr], grouping: &mut Grouping) -> Vec<Expr> {
        let terms = state[1..].iter().map(|term| term.clone().converted(sum_type(call))).collect();
        state_of(sum_counts(&state[0], grouping), terms, grouping)
    }

    fn evaluate(&self, call: &AggregateCall, state: &[Expr]) -> Supported<Expr> {
        let ty = sum_type(call);
        let (count, sum) = (state[0].clone().converted(ty), state[1].clone());
        let Some(((_, from), (precision, to))) = digits(&call.input).zip(digits(&call.output))
        else {
            return Ok(Expr::call(&DIVIDE, ty, [sum, count]));
        };
        let factor = power_of_ten(to - from)?;
        let mean = match is_wide(call) {
            true => Expr::call(&WIDE_MEAN, ty, [sum, state[2].clone(), count, factor]),
            false => Expr::call(&DECIMAL_DIVIDE, ty, [sum, factor, count, power_of_ten(0)?]),
        };
        Ok(check_precision(mean, precision)?.converted(device_type(&call.output)?))
    }

    fn can_exchange_state(&self, call: &AggregateCall) -> bool {
        !is_wide(call)
    }
}

fn sum_type(call: &AggregateCall) -> Type {
    match call.input {
        DataType::Float64 => Type::F64,
        DataType::Duration(_) => Type::I64,
        _ => Type::I128,
    }
}

fn is_wide(call: &AggregateCall) -> bool {
    digits(&call.input).is_some_and(|(precision, _)| precision > WIDEST_NARROW_AVERAGE)
}

/// DataFusion takes a count that is not NULL to mean that there were values.
fn state_of(count: Expr, terms: Vec<Expr>, grouping: &mut Grouping) -> Vec<Expr> {
    let count = count.clone().only_if(int64(0).less_than(count));
    [count].into_iter().chain(terms.into_iter().map(|term| sum(term, grouping))).collect()
}
