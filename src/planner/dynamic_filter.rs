//! Takes over a join's dynamic filter.

use std::any::Any;
use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Column, DynamicFilterPhysicalExpr};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};

use super::physical::has_expression;
use crate::column::{is_opaque, unpacked};
use crate::functions::Supported;
use crate::runtime::{BoundedKey, DynamicFilter};

/// `None` unless an operator on the probe side reads the filter, and some key has a useful range.
pub fn translate(exec: &HashJoinExec) -> Supported<Option<DynamicFilter>> {
    let produced = exec.dynamic_expressions_produced().pop().filter(|_| !exec.null_aware);
    let Some(Ok(filter)) = produced.map(|filter| {
        (filter as Arc<dyn Any + Send + Sync>).downcast::<DynamicFilterPhysicalExpr>()
    }) else {
        return Ok(None);
    };
    let is_it = |expr: &PhysicalExprRef| Ok(expr.expression_id() == filter.expression_id());
    let mentions_it = |expr: &PhysicalExprRef| expr.exists(is_it).unwrap_or(true);
    let is_consumed = exec.right().exists(|plan| Ok(has_expression(plan.as_ref(), mentions_it)))?;

    let mut keys = Vec::new();
    for (position, (_, probe)) in exec.on().iter().enumerate() {
        let data_type = probe.data_type(&exec.right().schema())?;
        let values = unpacked(&data_type);
        // A float's range is unreliable for zeros and NaNs, and a computed key could fail in a scan.
        let has_order = !(is_opaque(&data_type) || values.is_floating() || values.is_null());
        if has_order && probe.is::<Column>() {
            keys.push(BoundedKey { position, probe: Arc::clone(probe), data_type });
        }
    }
    let nulls_match = exec.null_equality() == NullEquality::NullEqualsNull;
    Ok((is_consumed && !keys.is_empty()).then_some(DynamicFilter { filter, keys, nulls_match }))
}
