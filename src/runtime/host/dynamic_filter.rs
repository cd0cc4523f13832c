//! Tells the scans under a join's probe side the range of its build keys, so that they can prune.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::conjunction;
use datafusion::physical_expr::expressions::{BinaryExpr, DynamicFilterPhysicalExpr, is_null, lit};
use datafusion::physical_plan::PhysicalExpr;

use crate::column::HostRows;

#[derive(Debug)]
pub struct DynamicFilter {
    pub filter: Arc<DynamicFilterPhysicalExpr>,
    pub keys: Vec<BoundedKey>,
    pub nulls_match: bool,
}

#[derive(Debug)]
pub struct BoundedKey {
    /// Among the join's keys.
    pub position: usize,
    pub probe: Arc<dyn PhysicalExpr>,
    pub data_type: DataType,
}

impl DynamicFilter {
    /// A scan may start before its run's bounds are known, and must not prune by an earlier run's.
    pub fn withdraw(&self) -> Result<()> {
        self.filter.update(lit(true))
    }

    /// `bounds` is one row with the least and the greatest value of each key.
    pub fn publish(&self, bounds: &HostRows) -> Result<()> {
        let fields = self.keys.iter().flat_map(|key| [&key.data_type; 2]);
        let fields: Vec<_> =
            fields.map(|data_type| Field::new("", data_type.clone(), true)).collect();
        let bounds = bounds.batch(&Arc::new(Schema::new(fields)), 0..1)?;

        let binary =
            |left, op, right| Arc::new(BinaryExpr::new(left, op, right)) as Arc<dyn PhysicalExpr>;
        let mut terms = Vec::new();
        for (BoundedKey { probe, .. }, bounds) in self.keys.iter().zip(bounds.columns().chunks(2)) {
            let bound = |at: usize| ScalarValue::try_from_array(&bounds[at], 0).map(lit);
            let above = binary(Arc::clone(probe), Operator::GtEq, bound(0)?);
            let below = binary(Arc::clone(probe), Operator::LtEq, bound(1)?);
            let within =
                if bounds[0].is_null(0) { lit(false) } else { binary(above, Operator::And, below) };
            terms.push(match self.nulls_match {
                true => binary(within, Operator::Or, is_null(Arc::clone(probe))?),
                false => within,
            });
        }
        self.filter.update(conjunction(terms))?;
        self.filter.mark_complete();
        Ok(())
    }
}
