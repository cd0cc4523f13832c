//! Translates one call with an `OVER` clause.

use datafusion::functions_window::rank::Rank;
use datafusion::functions_window::row_number::RowNumber;
use datafusion::logical_expr::WindowFrameUnits;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr,
    StandardWindowFunctionExpr, WindowExpr,
};
use datafusion::physical_plan::windows::WindowUDFExpr;

use crate::functions::window::{Over, WindowCall, WindowFunction};
use crate::functions::{
    AggregateCall, Arguments, Refusal, Supported, bind_aggregate, device_type, find_window,
};
use crate::ir::{Expr, Grouping, PrimitiveAggregate, Window, WindowColumn};
use crate::operators::PlanRef;

pub struct Call<'p> {
    expr: &'p dyn WindowExpr,
    function: Function<'p>,
    pub arguments: Vec<PhysicalExprRef>,
}

enum Function<'p> {
    Aggregate(AggregateCall<'p>),
    Window(&'static WindowFunction, &'p WindowUDFExpr),
}

impl<'p> Call<'p> {
    /// What DataFusion would refuse once it runs is refused here, so that it does.
    pub fn new(expr: &'p dyn WindowExpr, plan: &PlanRef) -> Supported<Self> {
        let any = expr.as_any();
        let aggregate = if let Some(plain) = any.downcast_ref::<PlainAggregateWindowExpr>() {
            plain.get_aggregate_expr()
        } else if let Some(sliding) = any.downcast_ref::<SlidingAggregateWindowExpr>() {
            sliding.get_aggregate_expr().create_sliding_accumulator()?;
            sliding.get_aggregate_expr()
        } else {
            let standard = any.downcast_ref().map(StandardWindowExpr::get_standard_func_expr);
            let udf = standard.and_then(|it| it.as_any().downcast_ref::<WindowUDFExpr>());
            let (udf, entry) = udf
                .and_then(|udf| Some((udf, find_window(udf.fun())?)))
                .ok_or_else(|| unsupported(expr))?;
            udf.create_evaluator()?;
            return Ok(Self {
                expr,
                function: Function::Window(entry, udf),
                arguments: (entry.arguments)(udf)?,
            });
        };
        let (arguments, schema) = (aggregate.expressions(), plan.schema());
        let types =
            arguments.iter().map(|it| it.data_type(&schema)).collect::<Result<Vec<_>, _>>()?;
        let call = bind_aggregate(aggregate, &types, false)?;
        // Its `FILTER` has no getter.
        if call.is_distinct()
            || call.needs_sort()
            || !format!("{expr:?}").ends_with(", filter: None }")
        {
            return Err(unsupported(expr));
        }
        Ok(Self { expr, function: Function::Aggregate(call), arguments })
    }

    /// Among rows that are all peers.
    pub fn depends_on_order(&self) -> bool {
        let frame = self.expr.get_window_frame();
        let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
        matches!(self.function, Function::Window(..))
            || frame.units == WindowFrameUnits::Rows && !is_whole
    }

    /// For `row_number`, `rank` and `dense_rank`: whether it is the last.
    pub fn is_dense_rank(&self) -> Option<bool> {
        let Function::Window(_, expr) = self.function else { return None };
        let function = expr.fun().inner();
        let is = |rank: Rank| function.downcast_ref() == Some(&rank);
        let is_dense = is(Rank::dense_rank());
        (is_dense || is(Rank::basic()) || function.is::<RowNumber>()).then_some(is_dense)
    }

    /// Returns its value, over the window's result.
    pub fn add_to(&self, window: &mut Window, over: &Over, args: Vec<Expr>) -> Supported<Expr> {
        let frame = self.expr.get_window_frame();
        let value = match self.function {
            Function::Window(entry, expr) => {
                let (is_reversed, ignores_nulls) =
                    flags(expr).ok_or_else(|| unsupported(self.expr))?;
                let call = WindowCall { expr, args, over, frame, is_reversed, ignores_nulls };
                window.add((entry.implementation)(&call)?)
            }
            Function::Aggregate(ref call) => {
                let (frame, mut grouping) = (over.frame(frame)?, Grouping::default());
                let value = call.evaluate(&call.update(Arguments::new(args), &mut grouping))?;
                if grouping
                    .aggregates
                    .iter()
                    .any(|it| matches!(it, PrimitiveAggregate::Deviations { .. }))
                {
                    return Err(unsupported(self.expr));
                }
                let add = |aggregate: PrimitiveAggregate| {
                    window.add(WindowColumn::Aggregate(frame.clone(), aggregate))
                };
                value.bind(&Vec::from_iter(grouping.aggregates.into_iter().map(add)))
            }
        };
        let is_right_type = value.ty == device_type(self.expr.field()?.data_type())?;
        is_right_type.then_some(value).ok_or_else(|| unsupported(self.expr))
    }
}

/// Whether it is reversed, and whether it ignores NULLs. Neither has a getter.
fn flags(expr: &WindowUDFExpr) -> Option<(bool, bool)> {
    let shown = format!("{expr:?}");
    let (rest, ignores_nulls) = shown.strip_suffix(" }")?.rsplit_once(", ignore_nulls: ")?;
    Some((rest.rsplit_once(", is_reversed: ")?.1.parse().ok()?, ignores_nulls.parse().ok()?))
}

fn unsupported(expr: &dyn WindowExpr) -> Refusal {
    Refusal(format!("{} has no GPU implementation", expr.name()))
}
