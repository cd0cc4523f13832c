//! Traces a column back to a cached table's dictionary, which then holds all its values.

use std::sync::Arc;

use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;

use super::cached_scan;
use super::physical::{is_exchange, is_window, kind_of};
use crate::Gpu;
use crate::column::ResidentColumn;
use crate::ir::{Node, Op};
use crate::operators::PlanRef;

/// Each value of the column is NULL or one of these entries.
pub fn entries_of(plan: &PlanRef, column: usize) -> Option<(&Gpu, &Arc<ResidentColumn>)> {
    if let Some(node) = cached_scan::as_gpu_node(plan.as_ref()) {
        let region = &node.region;
        let Node::Scan(scan) = region.operator.main_node() else { return None };
        let Op::Cached(entries) = &scan.columns[column].op else { return None };
        return entries.statistics.entries.is_some().then_some((&region.gpu, entries));
    }
    let (input, column) = origin(plan, column)?;
    entries_of(input, column)
}

/// The input's column that is passed on as this one.
fn origin(plan: &PlanRef, column: usize) -> Option<(&PlanRef, usize)> {
    let plain = |expr: &PhysicalExprRef| expr.downcast_ref().map(Column::index);
    let projected = |projection: Option<&[usize]>| projection.map_or(column, |all| all[column]);
    let mut inputs = plan.children();
    let mut column = if let Some(exec) = plan.downcast_ref::<ProjectionExec>() {
        plain(&exec.expr()[column].expr)?
    } else if let Some(exec) = plan.downcast_ref::<AggregateExec>() {
        plain(&exec.group_expr().expr().get(column)?.0)?
    } else if let Some(exec) = plan.downcast_ref::<FilterExec>() {
        projected(exec.projection().as_deref())
    } else if let Some(exec) = plan.downcast_ref::<HashJoinExec>() {
        inputs = kind_of(*exec.join_type()).layout().arrange([exec.left()], [exec.right()], []);
        projected(exec.projection.as_deref())
    } else {
        (is_exchange(plan) || is_window(plan) || plan.is::<SortExec>()).then_some(column)?
    };
    for input in inputs {
        match column.checked_sub(input.schema().fields().len()) {
            Some(rest) => column = rest,
            None => return Some((input, column)),
        }
    }
    None
}
