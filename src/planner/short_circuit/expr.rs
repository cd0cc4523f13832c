//! `AND` and `OR` for the CPU that skip their right side row by row, as the GPU's do.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{and_kleene, cast, or_kleene};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::{ColumnarValue, PhysicalExpr};

/// Unlike a `CASE` with the same meaning, it evaluates each side once.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct ShortCircuitExpr {
    /// The value of one side that settles the result: false for `AND`, and true for `OR`.
    pub decisive: bool,
    pub sides: [PhysicalExprRef; 2],
}

impl fmt::Display for ShortCircuitExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [left, right] = &self.sides;
        write!(f, "({left}) {} ({right})", if self.decisive { "OR ELSE" } else { "AND THEN" })
    }
}

impl PhysicalExpr for ShortCircuitExpr {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, schema: &Schema) -> Result<bool> {
        Ok(self.sides[0].nullable(schema)? || self.sides[1].nullable(schema)?)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let truths = |value: ColumnarValue| -> Result<BooleanArray> {
            let array = value.into_array(batch.num_rows())?;
            Ok(cast(&array, &DataType::Boolean)?.as_boolean().clone())
        };
        let left = truths(self.sides[0].evaluate(batch)?)?;
        let mut is_open = if self.decisive { !left.values() } else { left.values().clone() };
        if let Some(nulls) = left.nulls() {
            is_open = &is_open | &!nulls.inner();
        }
        if is_open.count_set_bits() == 0 {
            return Ok(ColumnarValue::Array(Arc::new(left)));
        }
        let right = truths(self.sides[1].evaluate_selection(batch, &is_open.into())?)?;
        let combine = if self.decisive { or_kleene } else { and_kleene };
        Ok(ColumnarValue::Array(Arc::new(combine(&left, &right)?)))
    }

    fn children(&self) -> Vec<&PhysicalExprRef> {
        self.sides.iter().collect()
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<PhysicalExprRef>,
    ) -> Result<PhysicalExprRef> {
        match children.try_into() {
            Ok(sides) => Ok(Arc::new(Self { decisive: self.decisive, sides })),
            Err(_) => internal_err!("{self} has two sides"),
        }
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(")?;
        self.sides[0].fmt_sql(f)?;
        f.write_str(if self.decisive { ") OR (" } else { ") AND (" })?;
        self.sides[1].fmt_sql(f)?;
        f.write_str(")")
    }
}
