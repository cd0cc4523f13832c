//! Translates literals and scalar subqueries.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::{PhysicalExprRef, expressions};
use datafusion::physical_plan::ColumnarValue;

use crate::column::{Type, to_physical};
use crate::ir::{Literal, Scalar};

pub fn translate(expr: &PhysicalExprRef) -> Option<Literal> {
    if !expr.is::<ScalarSubqueryExpr>() {
        return known(expr).map(Literal::Known);
    }
    let subquery = Arc::clone(expr);
    let no_rows = RecordBatch::new_empty(Arc::new(Schema::empty()));
    Some(Literal::Deferred(Arc::new(move || match subquery.evaluate(&no_rows) {
        Ok(ColumnarValue::Scalar(value)) => scalar(&value),
        _ => None,
    })))
}

pub fn known(expr: &PhysicalExprRef) -> Option<Scalar> {
    scalar(value(expr)?)
}

pub fn value(expr: &PhysicalExprRef) -> Option<&ScalarValue> {
    expr.downcast_ref().map(expressions::Literal::value)
}

pub fn is_null(expr: &PhysicalExprRef) -> bool {
    value(expr).is_some_and(ScalarValue::is_null)
}

fn scalar(value: &ScalarValue) -> Option<Scalar> {
    let (ty, array) = (Type::of(&value.data_type())?, to_physical(&value.to_array().ok()?).ok()?);
    Some(match ty {
        _ if array.is_null(0) => Scalar::Null,
        Type::Bool => Scalar::Bits(array.as_boolean().value(0).into()),
        Type::Text => {
            Scalar::Text(cast(&array, &DataType::BinaryView).ok()?.as_binary_view().value(0).into())
        }
        _ => {
            let mut bits = [0; size_of::<u128>()];
            bits[..ty.bytes()]
                .copy_from_slice(array.to_data().buffers().first()?.get(..ty.bytes())?);
            Scalar::Bits(u128::from_le_bytes(bits))
        }
    })
}
