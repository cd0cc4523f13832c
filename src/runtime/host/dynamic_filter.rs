//! Tells the scans under a join's probe side the range of its build keys, and all of them if they are
//! few, so that they can prune.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, Column, DynamicFilterPhysicalExpr, in_list, is_null, lit,
};
use datafusion::physical_expr::{PhysicalExprRef, conjunction};

use super::parquet::ParquetScan;
use crate::column::{HostRows, is_row_encoded, value_type};
use crate::ir::MAX_LISTED_KEYS;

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
    pub probe: PhysicalExprRef,
    pub data_type: DataType,
}

impl BoundedKey {
    /// `None` for a computed key, which could fail in a scan, and for a type with no useful range. A
    /// float's is unreliable for zeros and NaNs.
    pub fn new(position: usize, probe: &PhysicalExprRef, data_type: DataType) -> Option<Self> {
        let values = value_type(&data_type);
        let has_order = !(is_row_encoded(&data_type) || values.is_floating() || values.is_null());
        let probe = Arc::clone(probe);
        (has_order && probe.is::<Column>()).then_some(Self { position, probe, data_type })
    }

    /// The only key of a filter on one of a scan's columns.
    pub fn of_column(scan: &ParquetScan, column: usize) -> Option<Self> {
        let data_type = scan.schema.field(column).data_type().clone();
        Self::new(0, &scan.projection.as_ref()[column].expr, data_type)
    }

    /// `arrays` hold the least and the greatest key, and all the others if `are_all`.
    fn test(&self, arrays: &[ArrayRef], are_all: bool) -> Result<PhysicalExprRef> {
        let mut keys = Vec::new();
        for array in arrays {
            let key = |row| Ok(encoded(ScalarValue::try_from_array(array, row)?, &self.data_type));
            keys.extend((0..array.len()).map(key).collect::<Result<Vec<_>>>()?);
        }
        keys.retain(|key| !key.is_null());
        keys.sort_by(|a, b| a.partial_cmp(b).expect("they have one type, which has an order"));
        keys.dedup();
        let (Some(least), Some(greatest)) = (keys.first(), keys.last()) else {
            return Ok(lit(false));
        };
        let compare = |op, key: &ScalarValue| binary(Arc::clone(&self.probe), op, lit(key.clone()));
        let mut terms = vec![compare(Operator::GtEq, least), compare(Operator::LtEq, greatest)];
        // One key is listed too, for Bloom filters.
        if are_all && (keys.len() == 1 || greatest.distance(least) != Some(keys.len() - 1)) {
            let column = self.probe.downcast_ref::<Column>().expect("a key is a column");
            let field = Field::new(column.name(), self.data_type.clone(), true);
            let schema = Schema::new(vec![field; column.index() + 1]);
            let keys = keys.into_iter().map(lit).collect();
            terms.extend(in_list(Arc::clone(&self.probe), keys, &false, &schema).ok());
        }
        Ok(conjunction(terms))
    }
}

fn encoded(value: ScalarValue, data_type: &DataType) -> ScalarValue {
    let DataType::Dictionary(index, values) = data_type else { return value };
    ScalarValue::Dictionary(index.clone(), encoded(value, values).into())
}

fn binary(left: PhysicalExprRef, op: Operator, right: PhysicalExprRef) -> PhysicalExprRef {
    Arc::new(BinaryExpr::new(left, op, right))
}

impl DynamicFilter {
    /// A scan may start before its run's bounds are known, and must not prune by an earlier run's.
    pub fn withdraw(&self) -> Result<()> {
        self.filter.update(lit(true))
    }

    /// `rows` are as [`crate::ir::PublishBounds`] describes them.
    pub fn publish(&self, rows: &HostRows) -> Result<()> {
        // A dictionary's indices may not reach all the keys.
        let fields = self.keys.iter().flat_map(|key| [value_type(&key.data_type); 2]);
        let fields: Vec<_> =
            fields.map(|data_type| Field::new("", data_type.clone(), true)).collect();
        let are_all = rows.len() <= MAX_LISTED_KEYS + 1;
        let count = if are_all { rows.len() } else { 1 };
        let rows = rows.batch(&Arc::new(Schema::new(fields)), 0..count)?;

        let mut terms = Vec::new();
        for (key, arrays) in self.keys.iter().zip(rows.columns().chunks(2)) {
            let test = key.test(arrays, are_all)?;
            terms.push(match self.nulls_match {
                true => binary(test, Operator::Or, is_null(Arc::clone(&key.probe))?),
                false => test,
            });
        }
        self.filter.update(conjunction(terms))?;
        self.filter.mark_complete();
        Ok(())
    }
}
