//! Translates literals and scalar subqueries.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use datafusion::common::ScalarValue;
use datafusion::physical_expr::expressions;
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_plan::ColumnarValue;

use super::expr::Physical;
use crate::column::Type;
use crate::pipeline::{Literal, Scalar};

/// `None` for any other expression.
pub fn translate(expr: &Physical) -> Option<Literal> {
    if !expr.is::<ScalarSubqueryExpr>() {
        return known(expr);
    }
    let subquery = Arc::clone(expr);
    let no_rows = RecordBatch::new_empty(Arc::new(Schema::empty()));
    Some(Literal::Deferred(Arc::new(move || match subquery.evaluate(&no_rows) {
        Ok(ColumnarValue::Scalar(value)) => scalar(&value),
        _ => None,
    })))
}

pub fn known(expr: &Physical) -> Option<Literal> {
    scalar(value(expr)?).map(Literal::Known)
}

pub fn value(expr: &Physical) -> Option<&ScalarValue> {
    expr.downcast_ref().map(expressions::Literal::value)
}

pub fn is_null(expr: &Physical) -> bool {
    value(expr).is_some_and(ScalarValue::is_null)
}

fn scalar(value: &ScalarValue) -> Option<Scalar> {
    Some(match (value, Type::of(&value.data_type())?) {
        _ if value.is_null() => Scalar::Null,
        (ScalarValue::Boolean(Some(truth)), _) => Scalar::Bits(u128::from(*truth)),
        (_, Type::Text) => Scalar::Text(value.try_as_str()??.to_owned()),
        (_, ty) => {
            let mut bits = [0; size_of::<u128>()];
            let array = value.to_array().ok()?.to_data();
            bits[..ty.bytes()].copy_from_slice(array.buffers().first()?.get(..ty.bytes())?);
            Scalar::Bits(u128::from_le_bytes(bits))
        }
    })
}
