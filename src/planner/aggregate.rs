//! Translates an `AggregateExec`, or a partial and final pair of them.

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};

use super::arithmetic::power_of_ten;
use super::demands::skip_exchanges;
use super::expr::{Translator, list};
use super::refusal::{Supported, device_columns, device_type, refuse};
use crate::column::Type;
use crate::operators::{Operation, Operator};
use crate::pipeline::{Expr, Function, Literal, Measure, Op, Scalar};

/// Above this precision DataFusion sums for an average in 256 bits.
const WIDEST_AVERAGED_DECIMAL: u8 = 25;

/// The step that reads the rows: `last` itself, or the partial aggregate that feeds it.
pub fn first_step(last: &AggregateExec) -> Supported<&AggregateExec> {
    match last.mode() {
        AggregateMode::Single | AggregateMode::SinglePartitioned => Ok(last),
        AggregateMode::Final | AggregateMode::FinalPartitioned => {
            match skip_exchanges(last.input()).downcast_ref::<AggregateExec>() {
                Some(first) if is_partial_step_of(first, last) => Ok(first),
                _ => refuse!("its partial step is not directly below it"),
            }
        }
        _ => refuse!("its final step is not on the GPU"),
    }
}

fn is_partial_step_of(first: &AggregateExec, last: &AggregateExec) -> bool {
    *first.mode() == AggregateMode::Partial
        && first.aggr_expr() == last.aggr_expr()
        && first.output_group_expr() == last.group_expr().input_exprs()
}

pub fn translate(exec: &AggregateExec) -> Supported<Operator> {
    if exec.group_expr().has_grouping_set() {
        refuse!("grouping sets have no GPU implementation");
    }
    let schema = exec.input().schema();
    device_columns(&schema)?;
    let mut expressions = exec.group_expr().input_exprs();
    let keys = Translator::new(&schema).translate_all(&expressions)?;

    let mut columns: Vec<_> =
        keys.iter().enumerate().map(|(at, key)| Expr::column(key.ty, at)).collect();
    let mut measures = Measures { schema: &schema, first_column: keys.len(), list: Vec::new() };
    for (aggregate, filter) in exec.aggr_expr().iter().zip(exec.filter_expr()) {
        columns.push(measures.add(aggregate, filter.as_ref())?);
        expressions.extend(aggregate.expressions().into_iter().chain(filter.clone()));
    }
    Ok(Operator {
        operation: Operation::Aggregate { keys, measures: measures.list },
        columns,
        details: vec![
            (
                "gby",
                list(exec.group_expr().expr().iter().map(|(key, name)| format!("{key} as {name}"))),
            ),
            ("aggr", list(exec.aggr_expr().iter().map(|aggregate| aggregate.name()))),
        ],
        expressions,
    })
}

struct Measures<'a> {
    schema: &'a Schema,
    first_column: usize,
    list: Vec<Measure>,
}

impl Measures<'_> {
    /// Returns the aggregate's value, over the keys and measures.
    fn add(
        &mut self,
        aggregate: &AggregateFunctionExpr,
        filter: Option<&Arc<dyn PhysicalExpr>>,
    ) -> Supported<Expr> {
        let name = aggregate.name();
        // By type, because a user may register another function under any of these names.
        let function: &dyn Any = aggregate.fun().inner().as_ref();
        let is_extreme = function.is::<Min>() || function.is::<Max>();
        let is_plain = aggregate.order_bys().is_empty() && (is_extreme || !aggregate.is_distinct());
        let ([argument], true) = (&aggregate.expressions()[..], is_plain) else {
            refuse!("{name} has no GPU implementation");
        };
        let (input, output) =
            (argument.data_type(self.schema)?, aggregate.field().data_type().clone());
        let mut translator = Translator::new(self.schema);
        let mut value = translator.translate(argument)?;
        if let Some(filter) = filter {
            value = value.only_if(translator.translate(filter)?);
        }
        let ty = device_type(&output)?;

        use DataType::{Decimal128, Float64, Int64, UInt64};
        match (input, output) {
            _ if function.is::<Count>() => Ok(self.count(value)),
            (input, output) if is_extreme && input == output && ty != Type::Text => {
                let measure = if function.is::<Min>() { Measure::Min } else { Measure::Max };
                Ok(self.push(ty, measure(value)))
            }
            (Int64, Int64)
            | (UInt64, UInt64)
            | (Float64, Float64)
            | (Decimal128(..), Decimal128(..))
                if function.is::<Sum>() =>
            {
                Ok(self.push(ty, Measure::Sum(value)))
            }
            (Float64, Float64) if function.is::<Avg>() => {
                Ok(Function::DIVIDE.call(ty, self.sum_and_count(value)))
            }
            (Decimal128(..=WIDEST_AVERAGED_DECIMAL, from @ 0..), Decimal128(precision, to))
                if function.is::<Avg>() =>
            {
                let [sum, count] = self.sum_and_count(value);
                let operands = [sum, power_of_ten(to - from)?, count, power_of_ten(0)?];
                let mean = Function::DECIMAL_DIVIDE.call(ty, operands);
                Ok(Function::CHECK_PRECISION.call(ty, [mean, power_of_ten(precision)?]))
            }
            (input, _) => refuse!("{name} has no GPU implementation for {input}"),
        }
    }

    fn count(&mut self, value: Expr) -> Expr {
        let never_null = matches!(value.op, Op::Literal(Literal::Known(Scalar::Bits(_))));
        self.push(Type::I64, if never_null { Measure::CountRows } else { Measure::Count(value) })
    }

    fn sum_and_count(&mut self, value: Expr) -> [Expr; 2] {
        let ty = value.ty;
        [self.push(ty, Measure::Sum(value.clone())), self.count(value).converted(ty)]
    }

    fn push(&mut self, ty: Type, measure: Measure) -> Expr {
        self.list.push(measure);
        Expr::column(ty, self.first_column + self.list.len() - 1)
    }
}
