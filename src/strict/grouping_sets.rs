//! Hides what is known of a key that some grouping sets lack.
//!
//! DataFusion takes a key that is constant, sorted or equal to another to stay so, although those
//! sets make it NULL. It then drops sorts, and emits groups before they are complete.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::ScalarUDFImpl;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::{AggregateExec, PhysicalGroupBy};

use super::adapters::Plan;
use super::opaque::Opaque;

type Key = Arc<dyn PhysicalExpr>;

/// It runs first, while the plan has all its sorts.
pub fn hide_optional_keys(node: Plan, config: &ConfigOptions) -> Result<Transformed<Plan>> {
    let exec = match node.downcast_ref::<AggregateExec>() {
        Some(exec) if exec.group_expr().exprs_nullable().contains(&true) => exec,
        _ => return Ok(Transformed::no(node)),
    };
    let call = |args, field: FieldRef| -> Key {
        let (function, config) = (Arc::new(Opaque.into()), Arc::new(config.clone()));
        Arc::new(ScalarFunctionExpr::new(Opaque.name(), function, args, field, config))
    };
    let (group_by, input) = (exec.group_expr(), exec.input());
    let (known, keys) = (input.equivalence_properties(), group_by.input_exprs());
    let (_, sorted) = known.find_longest_permutation(&keys)?;
    let mut hidden = group_by.expr().to_vec();
    for (at, (key, is_optional)) in keys.iter().zip(group_by.exprs_nullable()).enumerate() {
        let equals = keys.iter().filter(|other| known.eq_group().exprs_equal(key, other)).count();
        if is_optional && (sorted.contains(&at) || equals > 1) {
            // A call of constants is constant, unless it has no arguments, and equal calls are equal.
            let unknown = call(Vec::new(), Field::new("", DataType::Null, true).into());
            let args = vec![Arc::clone(key), unknown, lit(at as u64)];
            hidden[at].0 = call(args, key.return_field(&input.schema())?);
        }
    }
    Ok(Transformed::yes(Arc::new(AggregateExec::try_new(
        *exec.mode(),
        PhysicalGroupBy::new(hidden, group_by.null_expr().into(), group_by.groups().into(), true),
        exec.aggr_expr().into(),
        exec.filter_expr().into(),
        Arc::clone(input),
        exec.input_schema(),
    )?)))
}
