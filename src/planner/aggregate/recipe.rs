//! Each aggregate function, as measures. Its state is DataFusion's own, so that partial and final
//! steps can be on either side.

use std::any::Any;

use arrow::datatypes::DataType;
use datafusion::functions_aggregate::any_value::AnyValue;
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::bit_and_or_xor::{bit_and_udaf, bit_or_udaf, bit_xor_udaf};
use datafusion::functions_aggregate::bool_and_or::{BoolAnd, BoolOr};
use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::first_last::{FirstValue, LastValue};
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::stddev::{Stddev, StddevPop};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::functions_aggregate::variance::{VariancePopulation, VarianceSample};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

use crate::column::{Type, is_opaque, unpacked};
use crate::functions::{Supported, device_type, refuse};
use crate::ir::{Expr, Function, Grouping, Literal, Measure, Op, Scalar};
use crate::planner::expr::{check_precision, digits, power_of_ten};
use crate::strict::{CheckedSum, FloatExtreme};

/// Above this precision DataFusion sums for an average in 256 bits.
const WIDEST_NARROW_AVERAGE: u8 = 25;

#[derive(Clone, Copy)]
pub enum Recipe {
    Count,
    /// The state is the result, and states merge as values do.
    Fold {
        measure: fn(Expr) -> Measure,
        is_idempotent: bool,
    },
    Bits {
        measure: fn(Expr) -> Measure,
        is_idempotent: bool,
    },
    /// The state has 128 bits, and the result must fit its own type.
    CheckedSum,
    /// Count, then sum. A wide one has two sums, which no CPU operator can take.
    Mean {
        sum: Type,
        is_wide: bool,
    },
    /// The value, then whether there was a row.
    Pick {
        last: bool,
        skips_nulls: bool,
    },
    /// Count, mean, then the sum of squared deviations.
    Variance {
        is_sample: bool,
        takes_root: bool,
    },
}

impl Grouping {
    /// Returns the measure's column.
    fn add(&mut self, ty: Type, measure: Measure) -> Expr {
        self.measures.push(measure);
        Expr::column(ty, self.keys.len() + self.measures.len() - 1)
    }

    fn fold(&mut self, measure: fn(Expr) -> Measure, value: Expr) -> Expr {
        self.add(value.ty, measure(value))
    }

    fn count(&mut self, value: Expr) -> Expr {
        let never_null = matches!(value.op, Op::Literal(Literal::Known(Scalar::Bits(_))));
        self.add(Type::I64, if never_null { Measure::CountRows } else { Measure::Count(value) })
    }

    fn total(&mut self, counts: &Expr) -> Expr {
        let total = self.fold(Measure::Sum, counts.clone().converted(Type::I64));
        or_else(total, whole(0))
    }

    fn pick(&mut self, last: bool, value: Expr, among: Expr) -> Vec<Expr> {
        let rows = self.count(Expr::truth(true).only_if(among.clone()));
        vec![self.add(value.ty, Measure::Pick { last, value, among }), whole(0).less_than(rows)]
    }
}

fn whole(number: u128) -> Expr {
    Expr::number(Type::I64, number)
}

fn or_else(value: Expr, default: Expr) -> Expr {
    value.clone().if_else(value.tested_for_value(), default)
}

impl Recipe {
    /// Functions are known by type, because a user may register another under any of their names.
    pub fn of(aggregate: &AggregateFunctionExpr, input: &DataType) -> Supported<Self> {
        use DataType::*;
        let (name, udf, field) = (aggregate.name(), aggregate.fun(), aggregate.field());
        let udf = udf.inner().downcast_ref::<FloatExtreme>().map_or(udf, |mended| &mended.0);
        let (function, input): (&dyn Any, _) = (udf.inner().as_ref(), unpacked(input));
        let extreme = |measure| Self::Fold { measure, is_idempotent: true };
        let pick = |last, skips_nulls| Self::Pick { last, skips_nulls };
        let variance = |is_sample, takes_root| Self::Variance { is_sample, takes_root };
        let known: [(bool, Self); 18] = [
            (function.is::<Count>(), Self::Count),
            (function.is::<Sum>(), Self::Fold { measure: Measure::Sum, is_idempotent: false }),
            (function.is::<CheckedSum>(), Self::CheckedSum),
            (function.is::<Avg>(), Self::Mean { sum: Type::F64, is_wide: false }),
            (function.is::<Min>(), extreme(Measure::Min)),
            (function.is::<Max>(), extreme(Measure::Max)),
            (function.is::<BoolAnd>(), extreme(Measure::Min)),
            (function.is::<BoolOr>(), extreme(Measure::Max)),
            (*udf == *bit_and_udaf(), Self::Bits { measure: Measure::BitAnd, is_idempotent: true }),
            (*udf == *bit_or_udaf(), Self::Bits { measure: Measure::BitOr, is_idempotent: true }),
            (
                *udf == *bit_xor_udaf(),
                Self::Bits { measure: Measure::BitXor, is_idempotent: false },
            ),
            (function.is::<FirstValue>(), pick(false, aggregate.ignore_nulls())),
            (function.is::<LastValue>(), pick(true, aggregate.ignore_nulls())),
            (function.is::<AnyValue>(), pick(false, true)),
            (function.is::<VarianceSample>(), variance(true, false)),
            (function.is::<VariancePopulation>(), variance(false, false)),
            (function.is::<Stddev>(), variance(true, true)),
            (function.is::<StddevPop>(), variance(false, true)),
        ];
        let recipe = known.into_iter().find_map(|(is_it, recipe)| is_it.then_some(recipe));
        let (Some(recipe), []) = (recipe, aggregate.order_bys()) else {
            refuse!("{name} has no GPU implementation");
        };

        let keeps_type = device_type(input)? == device_type(field.data_type())?;
        let mean = |sum, is_wide| Self::Mean { sum, is_wide };
        Ok(match (recipe, input) {
            (Self::Count | Self::Pick { .. }, input) if !matches!(input, Union(..)) => recipe,
            (Self::CheckedSum, _) => recipe,
            (Self::Bits { .. }, input) if keeps_type && !is_opaque(input) => recipe,
            // The row format sorts a nested value's NULLs otherwise than min and max do.
            (Self::Fold { is_idempotent: true, .. }, input) if keeps_type && !input.is_nested() => {
                recipe
            }
            (Self::Fold { .. }, Int64 | UInt64 | Float64 | Duration(_)) if keeps_type => recipe,
            (Self::Fold { .. }, Decimal32(..) | Decimal64(..) | Decimal128(..)) if keeps_type => {
                recipe
            }
            (Self::Mean { .. } | Self::Variance { .. }, Float64) => recipe,
            (Self::Mean { .. }, Duration(_)) => mean(Type::I64, false),
            (Self::Mean { .. }, &(Decimal32(p, 0..) | Decimal64(p, 0..) | Decimal128(p, 0..))) => {
                mean(Type::I128, p > WIDEST_NARROW_AVERAGE)
            }
            _ => refuse!("{name} has no GPU implementation for {input}"),
        })
    }

    /// Whether a value that comes twice counts as if it came once.
    pub fn is_idempotent(self) -> bool {
        matches!(
            self,
            Self::Fold { is_idempotent: true, .. }
                | Self::Bits { is_idempotent: true, .. }
                | Self::Pick { .. }
        )
    }

    /// The state, over `grouping`'s result, of the values in the rows where `among` is true.
    pub fn accumulate(
        self,
        value: Expr,
        among: Option<Expr>,
        grouping: &mut Grouping,
    ) -> Vec<Expr> {
        let value = among.clone().into_iter().fold(value, Expr::only_if);
        match self {
            Self::Count => vec![grouping.count(value)],
            Self::Fold { .. } | Self::Bits { .. } => self.merge(&[value], grouping),
            Self::CheckedSum => self.merge(&[value.converted(Type::I128)], grouping),
            Self::Mean { sum, is_wide } => {
                let (count, value) = (grouping.count(value.clone()), value.converted(sum));
                let halves = [Function::HIGH_HALF, Function::LOW_HALF]
                    .map(|half| half.call(sum, [value.clone()]));
                let terms = if is_wide { halves.into() } else { vec![value] };
                Self::mean_state(count, terms, grouping)
            }
            Self::Pick { last, skips_nulls: true } => {
                grouping.pick(last, value.clone(), value.tested_for_value())
            }
            Self::Pick { last, .. } => {
                grouping.pick(last, value, among.unwrap_or(Expr::truth(true)))
            }
            Self::Variance { .. } => {
                let (count, sum) =
                    (grouping.count(value.clone()), grouping.fold(Measure::Sum, value.clone()));
                let weight = Expr::float(1.0);
                Self::variance_state(
                    count,
                    sum,
                    grouping.add(Type::F64, Measure::SquaredDeviations { weight, value }),
                )
            }
        }
    }

    /// The state, over `grouping`'s result, that the states of its rows add up to.
    pub fn merge(self, state: &[Expr], grouping: &mut Grouping) -> Vec<Expr> {
        let first = state[0].clone();
        match self {
            Self::Count => vec![grouping.total(&first)],
            Self::Fold { measure, .. } => vec![grouping.fold(measure, first)],
            Self::CheckedSum => vec![grouping.fold(Measure::Sum, first)],
            Self::Bits { measure, .. } => {
                vec![grouping.fold(measure, first.converted(Type::U64)).converted(state[0].ty)]
            }
            Self::Mean { sum, .. } => {
                let terms = state[1..].iter().map(|term| term.clone().converted(sum)).collect();
                Self::mean_state(grouping.total(&first), terms, grouping)
            }
            Self::Pick { last, .. } => grouping.pick(last, first, state[1].clone()),
            Self::Variance { .. } => {
                let (count, weight) = (grouping.total(&first), first.converted(Type::F64));
                let value = state[1].clone().only_if(Expr::float(0.0).less_than(weight.clone()));
                let sum = Function::MULTIPLY.call(Type::F64, [weight.clone(), value.clone()]);
                let sum = grouping.fold(Measure::Sum, sum);
                let within =
                    or_else(grouping.fold(Measure::Sum, state[2].clone()), Expr::float(0.0));
                let between = grouping.add(Type::F64, Measure::SquaredDeviations { weight, value });
                Self::variance_state(count, sum, Function::ADD.call(Type::F64, [within, between]))
            }
        }
    }

    /// DataFusion takes a count that is not NULL to mean that there were values.
    fn mean_state(count: Expr, terms: Vec<Expr>, grouping: &mut Grouping) -> Vec<Expr> {
        let count = count.clone().only_if(whole(0).less_than(count));
        [count]
            .into_iter()
            .chain(terms.into_iter().map(|term| grouping.fold(Measure::Sum, term)))
            .collect()
    }

    fn variance_state(count: Expr, sum: Expr, squared_deviations: Expr) -> Vec<Expr> {
        let mean = Function::DIVIDE.call(Type::F64, [sum, count.clone().converted(Type::F64)]);
        vec![count, or_else(mean, Expr::float(0.0)), squared_deviations]
    }

    /// The result for a state.
    pub fn finish(
        self,
        state: &[Expr],
        input: &DataType,
        output: &DataType,
        has_keys: bool,
    ) -> Supported<Expr> {
        let first = state[0].clone();
        Ok(match self {
            Self::CheckedSum => {
                let sum = match digits(output) {
                    Some((precision, _)) => check_precision(first, precision)?,
                    None => first,
                };
                match device_type(output)? {
                    Type::I128 => sum,
                    narrower => Function::NARROW.call(narrower, [sum]),
                }
            }
            Self::Mean { sum: Type::I128, is_wide } => {
                let ((_, from), (precision, to)) =
                    digits(input).zip(digits(output)).unwrap_or_default();
                let (count, factor) = (first.converted(Type::I128), power_of_ten(to - from)?);
                let sum = state[1].clone();
                let mean = match is_wide {
                    true => {
                        Function::WIDE_MEAN.call(Type::I128, [sum, state[2].clone(), count, factor])
                    }
                    false => Function::DECIMAL_DIVIDE
                        .call(Type::I128, [sum, factor, count, power_of_ten(0)?]),
                };
                check_precision(mean, precision)?.converted(device_type(output)?)
            }
            Self::Mean { sum, .. } => {
                Function::DIVIDE.call(sum, [state[1].clone(), first.converted(sum)])
            }
            Self::Variance { is_sample, takes_root } => {
                let freedom =
                    Function::SUBTRACT.call(Type::I64, [first.clone(), whole(is_sample.into())]);
                let operands = [state[2].clone(), freedom.clone().converted(Type::F64)];
                let mut variance = Function::DIVIDE.call(Type::F64, operands);
                if !has_keys {
                    // There DataFusion gives 0 for one value, even if it is NaN.
                    variance = Expr::float(0.0).if_else(first.equals(whole(1)), variance);
                }
                let result = if takes_root {
                    Function::SQUARE_ROOT.call(Type::F64, [variance])
                } else {
                    variance
                };
                result.only_if(whole(0).less_than(freedom))
            }
            _ => first,
        })
    }
}
