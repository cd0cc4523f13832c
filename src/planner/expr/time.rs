//! Translates `+` and `-` of dates, times, timestamps, durations and literal intervals.

use arrow::datatypes::DataType::{Date32, Date64, Duration, Timestamp};
use datafusion::logical_expr::Operator::{self, Minus, Plus};

use crate::column::Type;
use crate::functions::Typed;
use crate::functions::arithmetic::{CHECKED_ADD, CHECKED_SUBTRACT, SUBTRACT, WithConstant};
use crate::functions::time::{DAY, Span, ticks_per_second};
use crate::ir::Expr;

/// `None` if the GPU has no such operator.
pub fn translate(op: Operator, left: &Typed, right: &Typed) -> Option<Expr> {
    match (op, Span::of(left), Span::of(right)) {
        (Plus, None, Some(span)) => return span.added_to(left),
        (Plus, Some(span), None) => return span.added_to(right),
        (Minus, None, Some(span)) => return span.negated().added_to(left),
        _ => {}
    }
    let call = |function| {
        let operands = [left, right].map(|operand| operand.expr.clone().converted(Type::I64));
        Expr::call(function, Type::I64, operands)
    };
    Some(match (&left.data_type, op, &right.data_type) {
        (Date32, Minus, Date32) => call(&SUBTRACT),
        (Date64, Minus, Date64) => call(&SUBTRACT).over(DAY * ticks_per_second(&Date64)?),
        (Timestamp(a, _), Minus, Timestamp(b, _))
        | (Timestamp(a, _) | Duration(a), Minus, Duration(b))
            if a == b =>
        {
            call(&CHECKED_SUBTRACT)
        }
        (Timestamp(a, _) | Duration(a), Plus, Duration(b))
        | (Duration(a), Plus, Timestamp(b, _))
            if a == b =>
        {
            call(&CHECKED_ADD)
        }
        _ => return None,
    })
}
