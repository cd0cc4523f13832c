//! Where `auto` mode reads a cached table's rows on the host instead.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::cached_scan::GpuScanExec;
use super::nodes::{GpuProjectionExec, as_gpu_node};
use super::offload_cost::CostModel;
use super::physical::is_nested_loop;
use crate::Gpu;
use crate::ir::Node;
use crate::operators::{HostScan, PlanRef};

/// Whether it reads cached tables, and all of them are tiny and on the host too.
pub fn reads_only_tiny_tables(plan: &PlanRef) -> bool {
    let is_tiny = |node: &PlanRef| copy(node).is_some_and(|it| it.is_tiny);
    let has_any = |tiny| plan.exists(|node| Ok(node.is::<GpuScanExec>() && is_tiny(node) == tiny));
    matches!((has_any(true), has_any(false)), (Ok(true), Ok(false)))
}

/// Has a plan read the host's copies of its cached tables, if it then ends before a region would.
pub fn on_host_if_tiny(gpu: &Gpu, plan: PlanRef) -> Result<PlanRef> {
    if !reads_only_tiny_tables(&plan) || plan.exists(|node| Ok(may_multiply_rows(node)))? {
        return Ok(plan);
    }
    let on_host = Arc::clone(&plan).transform_up(on_host)?.data;
    Ok(if CostModel::new(gpu).ends_before_a_region(&on_host) { on_host } else { plan })
}

/// Spares the download of the scans that no GPU operator reads.
pub fn on_host_if_unfused(plan: PlanRef) -> Result<PlanRef> {
    let inputs_on_host = |node: PlanRef| match as_gpu_node(node.as_ref()) {
        Some(_) => Ok(Transformed::no(node)),
        None => node.map_children(on_host),
    };
    on_host(plan)?.data.transform_down(inputs_on_host).data()
}

fn copy(plan: &PlanRef) -> Option<&HostScan> {
    as_gpu_node(plan.as_ref())?.region.operator.host_copy.as_ref()
}

fn on_host(plan: PlanRef) -> Result<Transformed<PlanRef>> {
    if let Some(columns) = picked_columns(&plan)
        && let Some(scan) = copy(plan.children()[0])
    {
        let schema = plan.schema();
        let named = columns.iter().cloned().zip(schema.fields().iter().map(|it| it.name().clone()));
        return Ok(Transformed::yes(Arc::new(ProjectionExec::try_new(named, scan.to_plan()?)?)));
    }
    let scan = copy(&plan).map(HostScan::to_plan).transpose()?;
    Ok(scan.map_or(Transformed::no(plan), Transformed::yes))
}

/// Those of a GPU projection that computes nothing.
fn picked_columns(plan: &PlanRef) -> Option<&[PhysicalExprRef]> {
    let columns = &as_gpu_node(plan.as_ref())?.region.operator.expressions;
    (plan.is::<GpuProjectionExec>() && columns.iter().all(|it| it.is::<Column>()))
        .then_some(columns)
}

/// The cost model takes one side of a join to have unique keys. A key's column is found by its name.
fn may_multiply_rows(plan: &PlanRef) -> bool {
    let is_unique = |key: &PhysicalExprRef, side: &PlanRef| {
        let is_unique_in = |node: &PlanRef| {
            let at = node.schema().index_of(key.downcast_ref::<Column>()?.name()).ok()?;
            let Node::Scan(scan) = &as_gpu_node(node.as_ref())?.region.operator.nodes[0] else {
                return None;
            };
            Some(scan.statistics.as_ref()?[at].is_unique)
        };
        side.exists(|node| Ok(is_unique_in(node) == Some(true))).unwrap_or(false)
    };
    is_nested_loop(plan)
        || plan.downcast_ref::<HashJoinExec>().is_some_and(|join| {
            !join.on().iter().any(|(a, b)| is_unique(a, join.left()) || is_unique(b, join.right()))
        })
}
