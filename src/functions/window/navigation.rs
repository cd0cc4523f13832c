//! The window functions that give another row's value.

use datafusion::common::ScalarValue;
use datafusion::functions_window::lead_lag::{WindowShift, WindowShiftKind};
use datafusion::functions_window::nth_value::{NthValue, NthValueKind};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Literal, lit};
use datafusion::physical_expr::window::StandardWindowFunctionExpr;
use datafusion::physical_plan::windows::WindowUDFExpr;

use super::positions::{position, shifted, value_at};
use super::{WindowCall, WindowFunction, is};
use crate::functions::refusal::{Supported, refuse};
use crate::ir::{Expr, Frame, PrimitiveAggregate, WindowColumn};

pub const FUNCTIONS: &[WindowFunction] = &[
    WindowFunction { is: is::<WindowShift>, arguments: value_and_default, implementation: shift },
    WindowFunction { is: is::<NthValue>, arguments: value, implementation: nth_value },
];

fn value(expr: &WindowUDFExpr) -> Supported<Vec<PhysicalExprRef>> {
    match expr.expressions().first() {
        Some(value) => Ok(vec![value.clone()]),
        None => refuse!("{} has no argument", expr.name()),
    }
}

fn value_and_default(expr: &WindowUDFExpr) -> Supported<Vec<PhysicalExprRef>> {
    let default = expr.args().get(2).and_then(|it| it.downcast_ref::<Literal>());
    let default = default.map_or(&ScalarValue::Null, Literal::value);
    let default = match default {
        ScalarValue::Null => expr.field()?.data_type().try_into()?,
        _ => default.cast_to(expr.field()?.data_type())?,
    };
    Ok([value(expr)?, vec![lit::<ScalarValue>(default)]].concat())
}

/// `lag` and `lead`.
fn shift(call: &WindowCall) -> Supported<WindowColumn> {
    if call.ignores_nulls {
        refuse!("IGNORE NULLS has no GPU implementation for lag and lead");
    }
    let kind = call.expr.fun().inner().downcast_ref().map(WindowShift::kind);
    let looks_back = (kind == Some(&WindowShiftKind::Lag)) != call.is_reversed;
    let offset = if looks_back { -1 } else { 1 } * call.integer(1, 1)?;
    let (other, Frame { begin, end }) = (shifted(position(), offset), call.over.partitions.own());
    let exists = if offset < 0 {
        other.clone().less_than(begin).not()
    } else {
        other.clone().less_than(end)
    };
    Ok(WindowColumn::Value(
        value_at(call.args[0].clone(), other).if_else(exists, call.args[1].clone()),
    ))
}

/// `first_value` and `last_value` too. A negative `n` counts from the frame's end.
fn nth_value(call: &WindowCall) -> Supported<WindowColumn> {
    let (value, frame) = (call.args[0].clone(), call.over.frame(call.frame)?);
    let n = match call.expr.fun().inner().downcast_ref().map(NthValue::kind) {
        Some(NthValueKind::First) => 1,
        Some(NthValueKind::Last) => -1,
        _ if call.is_reversed => -call.integer(1, 0)?,
        _ => call.integer(1, 0)?,
    };
    let Frame { begin, end } = frame.clone();
    let (other, exists) = match n {
        0 => return Ok(WindowColumn::Value(Expr::null(value.ty))),
        1 | -1 if call.ignores_nulls => {
            let filter = value.is_not_null();
            let pick = PrimitiveAggregate::FirstOrLast { last: n < 0, value, filter };
            return Ok(WindowColumn::Aggregate(frame, pick));
        }
        _ if call.ignores_nulls => refuse!("IGNORE NULLS has no GPU implementation for nth_value"),
        1.. => (shifted(begin.clone(), n - 1), shifted(begin, n - 1).less_than(end)),
        ..0 => (shifted(end.clone(), n), shifted(end, n).less_than(begin).not()),
    };
    Ok(WindowColumn::Value(value_at(value, other).only_if(exists)))
}
