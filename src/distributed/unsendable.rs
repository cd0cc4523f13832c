//! What a plan would lose on its way to a worker. Such a query runs on the coordinator.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::file_format::json::JsonFormat;
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::physical_plan::{CsvSource, FileScanConfig};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion_distributed::{DistributedLeafExec, NetworkShuffleExec};

use super::order::has_several_orders;
use crate::planner::files;

type Plan = Arc<dyn ExecutionPlan>;
pub type Loss = Option<&'static str>;

pub fn in_query(logical: &LogicalPlan) -> Result<Loss> {
    let mut loss = None;
    logical.apply_with_subqueries(|node| {
        loss = loss.or(match node {
            LogicalPlan::RecursiveQuery(_) => Some("a recursive query's work table"),
            LogicalPlan::Window(window) if window.window_expr.iter().any(skips_rows) => {
                Some("a window's FILTER or IGNORE NULLS")
            }
            LogicalPlan::TableScan(scan) if reads_json_arrays(scan) => Some("a JSON array file"),
            _ => None,
        });
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(loss)
}

pub fn in_plan(plan: &Plan) -> Loss {
    let plan = plan.downcast_ref().map_or(plan, DistributedLeafExec::original);
    let skip = plan.downcast_ref().map_or(0, GlobalLimitExec::skip);
    if plan.fetch().unwrap_or(0).max(skip) > u32::MAX as usize {
        Some("a limit of over 32 bits")
    } else if relies_on_inferred_order(plan) {
        Some("an order that follows from equal or constant columns")
    } else if plan.is::<NetworkShuffleExec>() && has_several_orders(plan) {
        Some("rows that are in several orders at once")
    } else if files(plan.as_ref()).is_some_and(has_rare_options) {
        Some("a file's compression, line terminator or other reading option")
    } else {
        plan.children().into_iter().find_map(in_plan)
    }
}

fn skips_rows(window: &Expr) -> bool {
    let skips = |expr: &Expr| {
        let Expr::WindowFunction(call) = expr else { return Ok(false) };
        Ok(call.params.filter.is_some()
            || call.params.null_treatment == Some(NullTreatment::IgnoreNulls))
    };
    window.exists(skips).unwrap_or(true)
}

fn reads_json_arrays(scan: &TableScan) -> bool {
    let Ok(table) = source_as_provider(&scan.source) else { return false };
    let format = table.downcast_ref::<ListingTable>().map(|table| &table.options().format);
    let json = format.and_then(|format| format.downcast_ref::<JsonFormat>());
    json.is_some_and(|json| !json.options().newline_delimited)
}

/// A worker knows nothing of the rows that come from another stage.
fn relies_on_inferred_order(plan: &Plan) -> bool {
    let uses_order = plan.is::<WindowAggExec>()
        || plan.is::<BoundedWindowAggExec>()
        || plan.is::<AggregateExec>() && plan.output_ordering().is_some();
    let infers = |input: &Plan| !input.equivalence_properties().eq_group().is_empty();
    uses_order && plan.children().into_iter().any(infers)
}

fn has_rare_options(scan: &FileScanConfig) -> bool {
    let source = scan.file_source();
    scan.file_compression_type.is_compressed()
        || scan.expr_adapter_factory.is_some()
        || source.file_type() == "arrow_stream"
        || !source.table_schema().virtual_columns().is_empty()
        || source.downcast_ref::<CsvSource>().is_some_and(|csv| csv.terminator().is_some())
}
