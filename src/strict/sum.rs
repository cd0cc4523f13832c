//! A `sum` that adds in 128 bits and fails on overflow. Of values of up to 64 bits only its result
//! can overflow, whatever the order of the rows.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, Decimal128Array, PrimitiveArray,
};
use arrow::compute::sum_checked;
use arrow::datatypes::{self as types, DataType, Decimal128Type, Field, FieldRef, TimeUnit};
use arrow::error::ArrowError;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::expr::{AggregateFunctionParams, WindowFunctionParams};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature,
};
use datafusion::physical_expr::NullState;
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::nulls;

use super::adapters::delegate_names_and_types;

const WIDE: DataType = DataType::Decimal128(38, 0);
/// No number of rows makes decimals of this precision overflow 128 bits.
const SAFE_PRECISION: u8 = 19;

/// Wraps DataFusion's `sum`, and keeps its names and types.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct CheckedSum(Sum);

impl CheckedSum {
    pub(super) fn is_needed_for(input: &DataType) -> bool {
        Summand::of(input).is_ok() && !matches!(input, DataType::Decimal128(..=SAFE_PRECISION, _))
    }
}

impl AggregateUDFImpl for CheckedSum {
    delegate_names_and_types!();

    fn name(&self) -> &str {
        "checked_sum"
    }

    fn window_function_schema_name(&self, params: &WindowFunctionParams) -> Result<String> {
        self.0.window_function_schema_name(params)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let state = if args.is_distinct { DataType::new_list(WIDE, true) } else { WIDE };
        Ok(vec![Field::new(format_state_name(args.name, "sum"), state, true).into()])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let (summand, distinct) = (Summand::of(args.return_type())?, args.is_distinct);
        Ok(Box::new(SumAccumulator {
            summand,
            sum: 0,
            count: 0,
            distinct: distinct.then(HashMap::new),
        }))
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        !args.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        let summand = Summand::of(args.return_type())?;
        Ok(Box::new(SumGroupsAccumulator { summand, sums: Vec::new(), seen: NullState::new() }))
    }
}

/// Converts a type that is summed to 128 bits, and back.
#[derive(Debug)]
struct Summand {
    result: DataType,
    widen: fn(&dyn Array) -> Decimal128Array,
    narrow: fn(&Decimal128Array, &DataType) -> Result<ArrayRef, ArrowError>,
}

impl Summand {
    fn of(result: &DataType) -> Result<Self> {
        let new = match result {
            DataType::Int64 => Self::new::<types::Int64Type>,
            DataType::UInt64 => Self::new::<types::UInt64Type>,
            DataType::Decimal32(..) => Self::new::<types::Decimal32Type>,
            DataType::Decimal64(..) => Self::new::<types::Decimal64Type>,
            DataType::Decimal128(..) => Self::new::<Decimal128Type>,
            DataType::Duration(unit) => match unit {
                TimeUnit::Second => Self::new::<types::DurationSecondType>,
                TimeUnit::Millisecond => Self::new::<types::DurationMillisecondType>,
                TimeUnit::Microsecond => Self::new::<types::DurationMicrosecondType>,
                TimeUnit::Nanosecond => Self::new::<types::DurationNanosecondType>,
            },
            other => return plan_err!("checked_sum does not take {other}"),
        };
        Ok(new(result.clone()))
    }

    fn new<T: ArrowPrimitiveType<Native: Into<i128> + TryFrom<i128>>>(result: DataType) -> Self {
        let widen = |values: &dyn Array| values.as_primitive::<T>().unary(Into::into);
        Self { result, widen, narrow: narrow::<T> }
    }

    /// It takes states too. What has 128 bits already is not copied.
    fn widen(&self, values: &dyn Array) -> Decimal128Array {
        let wide = values.as_primitive_opt::<Decimal128Type>().cloned();
        wide.unwrap_or_else(|| (self.widen)(values)).with_data_type(WIDE)
    }

    fn narrow(&self, sums: &Decimal128Array) -> Result<ArrayRef> {
        Ok((self.narrow)(sums, &self.result)?)
    }
}

fn narrow<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(
    sums: &Decimal128Array,
    result: &DataType,
) -> Result<ArrayRef, ArrowError> {
    let bound = match *result {
        DataType::Decimal32(digits, _)
        | DataType::Decimal64(digits, _)
        | DataType::Decimal128(digits, _) => 10u128.pow(digits.into()),
        _ => u128::MAX,
    };
    let narrowed: PrimitiveArray<T> = sums.try_unary(|sum| {
        sum.try_into().ok().filter(|_| sum.unsigned_abs() < bound).ok_or_else(|| too_large(result))
    })?;
    Ok(Arc::new(narrowed.with_data_type(result.clone())))
}

fn too_large(result: &DataType) -> ArrowError {
    ArrowError::ArithmeticOverflow(format!("a sum is too large for {result}"))
}

#[derive(Debug)]
struct SumAccumulator {
    summand: Summand,
    sum: i128,
    /// How many values are not NULL.
    count: i64,
    /// With `DISTINCT`: how often each value is among them.
    distinct: Option<HashMap<i128, i64>>,
}

impl SumAccumulator {
    /// With a `sign` of -1, it takes the values out again.
    fn add(&mut self, values: &Decimal128Array, sign: i64) -> Result<()> {
        self.count += sign * (values.len() - values.null_count()) as i64;
        let mut add = |value: i128| -> Result<()> {
            let sum =
                if sign < 0 { self.sum.checked_sub(value) } else { self.sum.checked_add(value) };
            self.sum = sum.ok_or_else(|| too_large(&self.summand.result))?;
            Ok(())
        };
        let Some(distinct) = &mut self.distinct else {
            let sum = sum_checked(values).map_err(|_| too_large(&self.summand.result))?;
            return add(sum.unwrap_or(0));
        };
        for value in values.iter().flatten() {
            let copies = distinct.entry(value).or_default();
            if *copies == 0 || *copies + sign == 0 {
                add(value)?;
            }
            *copies += sign;
            if *copies == 0 {
                distinct.remove(&value);
            }
        }
        Ok(())
    }

    fn sum(&self) -> Decimal128Array {
        Decimal128Array::from(vec![(self.count > 0).then_some(self.sum)]).with_data_type(WIDE)
    }
}

impl Accumulator for SumAccumulator {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&self.summand.widen(&values[0]), 1)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&self.summand.widen(&values[0]), -1)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let Some(distinct) = &self.distinct else {
            return Ok(vec![ScalarValue::try_from_array(&self.sum(), 0)?]);
        };
        let values = Decimal128Array::from_iter_values(distinct.keys().copied());
        let list = SingleRowListArrayBuilder::new(Arc::new(values.with_data_type(WIDE)));
        Ok(vec![list.build_list_scalar()])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        match states[0].as_list_opt::<i32>() {
            Some(lists) => {
                lists.iter().flatten().try_for_each(|list| self.add(list.as_primitive(), 1))
            }
            None => self.add(states[0].as_primitive(), 1),
        }
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.summand.narrow(&self.sum())?, 0)
    }

    fn size(&self) -> usize {
        let entries = self.distinct.as_ref().map_or(0, HashMap::capacity);
        size_of::<Self>() + entries * size_of::<(i128, i64)>()
    }
}

struct SumGroupsAccumulator {
    summand: Summand,
    sums: Vec<i128>,
    seen: NullState,
}

impl SumGroupsAccumulator {
    fn take(&mut self, groups: EmitTo) -> Decimal128Array {
        let sums = groups.take_needed(&mut self.sums);
        Decimal128Array::new(sums.into(), self.seen.build(groups)).with_data_type(WIDE)
    }
}

impl GroupsAccumulator for SumGroupsAccumulator {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        let values = self.summand.widen(&values[0]);
        self.sums.resize(count, 0);
        let mut overflows = false;
        self.seen.accumulate(groups, &values, filter, count, |group, value| {
            let (sum, wraps) = self.sums[group].overflowing_add(value);
            self.sums[group] = sum;
            overflows |= wraps;
        });
        if overflows { Err(too_large(&self.summand.result).into()) } else { Ok(()) }
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.update_batch(states, groups, None, count)
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let kept = nulls::filtered_null_mask(filter, &values[0]);
        Ok(vec![Arc::new(nulls::set_nulls(self.summand.widen(&values[0]), kept))])
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(self.take(groups))])
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let sums = self.take(groups);
        self.summand.narrow(&sums)
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<i128>() + self.seen.size()
    }
}
