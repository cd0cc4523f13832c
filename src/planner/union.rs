//! Translates a `UNION ALL` whose rows a GPU operator reads, or that is the top of an early region.

use datafusion::common::tree_node::TreeNode;

use super::cached_scan::GpuScanExec;
use super::host_columns::device_columns;
use super::parquet;
use super::physical::{is_offloadable, is_union};
use crate::ir::Node;
use crate::operators::{Detail, GpuConfig, Operator, PlanRef};

/// Each input makes a kernel of its own out of all the operators above it.
const MAX_INPUTS: usize = 64;

/// `None` also if all its rows start on the host, where the CPU's union reads its inputs side by side.
pub fn translate(plan: &PlanRef, config: &GpuConfig) -> Option<Operator> {
    let types = |plan: &PlanRef| {
        Vec::from_iter(plan.schema().fields().iter().map(|field| field.data_type().clone()))
    };
    let is_on_device = |node: &PlanRef| {
        Ok(node.is::<GpuScanExec>()
            || is_offloadable(node)
            || parquet::translate(node, config).is_some())
    };
    let inputs = plan.children();
    let is_suitable = is_union(plan)
        && inputs.len() <= MAX_INPUTS
        && inputs.iter().all(|input| types(input) == types(plan))
        && plan.exists(is_on_device).ok()?;
    let columns = is_suitable.then(|| device_columns(&plan.schema()))?.ok()?;
    Some(Operator {
        nodes: vec![Node::Union(vec![columns; inputs.len()])],
        details: vec![("inputs", Detail::text(inputs.len()))],
        ..Operator::default()
    })
}
