//! A grouped `min` and `max` of floats in their total order, as without groups. DataFusion's start
//! from the largest finite value, and with a NaN depend on the order of the rows.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray};
use arrow::array::{BooleanArray, PrimitiveArray};
use arrow::datatypes::{DataType, FieldRef, Float16Type, Float32Type, Float64Type};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::expr::AggregateFunctionParams;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature,
};
use datafusion::physical_expr::NullState;

use super::adapters::{apply_filter, delegate_names_and_types};

/// Wraps DataFusion's `min` or `max`, and keeps its names, types and state.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct FloatExtreme(pub Arc<AggregateUDF>);

impl FloatExtreme {
    pub(super) fn both() -> [Self; 2] {
        [min_udaf(), max_udaf()].map(Self)
    }

    fn is_max(&self) -> bool {
        self.is_descending() == Some(true)
    }

    fn accumulator_of<T: ArrowPrimitiveType + Send>(&self) -> Box<dyn GroupsAccumulator> {
        let (better, worst) = match self.is_max() {
            true => (Ordering::Greater, T::Native::MIN_TOTAL_ORDER),
            false => (Ordering::Less, T::Native::MAX_TOTAL_ORDER),
        };
        Box::new(MinMaxAccumulator::<T> { better, worst, best: Vec::new(), seen: NullState::new() })
    }
}

impl AggregateUDFImpl for FloatExtreme {
    delegate_names_and_types!();

    fn name(&self) -> &str {
        if self.is_max() { "float_max" } else { "float_min" }
    }

    fn coerce_types(&self, arg_types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(arg_types)
    }

    fn is_descending(&self) -> Option<bool> {
        self.0.is_descending()
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(args)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.0.accumulator(args)
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        match args.return_type() {
            DataType::Float16 => Ok(self.accumulator_of::<Float16Type>()),
            DataType::Float32 => Ok(self.accumulator_of::<Float32Type>()),
            DataType::Float64 => Ok(self.accumulator_of::<Float64Type>()),
            other => plan_err!("{} does not take {other}", self.name()),
        }
    }
}

struct MinMaxAccumulator<T: ArrowPrimitiveType> {
    /// How a value compares with one that it replaces.
    better: Ordering,
    worst: T::Native,
    best: Vec<T::Native>,
    seen: NullState,
}

impl<T: ArrowPrimitiveType + Send> GroupsAccumulator for MinMaxAccumulator<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.best.resize(count, self.worst);
        let values = values[0].as_primitive::<T>();
        self.seen.accumulate(groups, values, filter, count, |group, value| {
            if value.compare(self.best[group]) == self.better {
                self.best[group] = value;
            }
        });
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.update_batch(states, groups, None, count)
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        Ok(vec![apply_filter(Arc::clone(&values[0]), filter)?])
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(groups)?])
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let best = groups.take_needed(&mut self.best);
        Ok(Arc::new(PrimitiveArray::<T>::new(best.into(), self.seen.build(groups))))
    }

    fn size(&self) -> usize {
        self.best.capacity() * size_of::<T::Native>() + self.seen.size()
    }
}
