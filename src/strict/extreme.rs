//! A grouped `min` and `max` of floats in their total order, as without groups. DataFusion's start
//! from the largest finite value, and with a NaN depend on the order of the rows.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrowNativeTypeOp, ArrowPrimitiveType};
use arrow::datatypes::{DataType, Float16Type, Float32Type, Float64Type};
use datafusion::common::{Result, plan_err};
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::expr::AggregateFunctionParams;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature,
};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::prim_op::PrimitiveGroupsAccumulator;

use super::adapters::delegate_names_and_types;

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
        let groups = PrimitiveGroupsAccumulator::<T, _>::new(&T::DATA_TYPE, move |best, value| {
            if value.compare(*best) == better {
                *best = value;
            }
        });
        Box::new(groups.with_starting_value(worst))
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
