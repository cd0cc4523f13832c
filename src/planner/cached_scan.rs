//! The scan of a cached table.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::execution_plan::EmissionType;

use super::physical::eager_properties;
use crate::Gpu;
use crate::column::ResidentColumn;
use crate::ir::{Node, Scan};
use crate::operators::{Detail, GpuNode, HostScan, Operator, PlanRef, plan_nodes, scan_name};

plan_nodes! {
    /// Reads a table that is cached on the GPU. Its rows reach the host only for a CPU operator.
    GpuScanExec for Node::Scan(_),
}

/// Rows of a table this small reach the host in their order, which costs a sort there.
const MAX_ORDERED_ROWS: usize = 1 << 16;

pub fn cached_scan(
    gpu: &Gpu,
    schema: SchemaRef,
    columns: &[Arc<ResidentColumn>],
    rows: usize,
    partitions: usize,
    host_copy: Option<HostScan>,
) -> PlanRef {
    let names = schema.fields().iter().map(|field| field.name().clone()).collect();
    let keeps_order = partitions == 1 || rows <= MAX_ORDERED_ROWS;
    let operator = Operator {
        nodes: vec![Node::Scan(Scan::cached(scan_name(&schema), columns, rows, keeps_order))],
        details: vec![("rows", Detail::text(rows)), ("projection", Detail::Names(names))],
        host_copy,
        ..Operator::default()
    };
    let equivalences = EquivalenceProperties::new(schema);
    let properties = eager_properties(equivalences, partitions, EmissionType::Incremental);
    into_plan(GpuNode::new(gpu, operator.into(), Vec::new(), properties, as_gpu_node))
}
