//! Reads columns that are already on the device.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{
    Boundedness, EmissionType, EvaluationType, SchedulingType,
};
use datafusion::physical_plan::{ExecutionPlan, Partitioning, PlanProperties};

use super::{Detail, GpuNode, Operator};
use crate::Gpu;
use crate::column::ResidentColumn;
use crate::ir::{Node, Scan};

/// Rows of a table this small reach the host in their order, which costs a sort there.
const MOST_ORDERED_ROWS: usize = 1 << 16;

/// Reads the first `rows` rows of `columns`. `schema` has a field for each.
pub fn cached_scan(
    gpu: Gpu,
    schema: SchemaRef,
    columns: &[Arc<ResidentColumn>],
    rows: usize,
    partitions: usize,
) -> Arc<dyn ExecutionPlan> {
    let names = schema.fields().iter().map(|field| field.name().clone()).collect();
    let keeps_order = partitions == 1 || rows <= MOST_ORDERED_ROWS;
    let operator = Operator {
        nodes: vec![Node::Scan(Scan::cached(name(&schema), columns, rows, keeps_order))],
        details: vec![("rows", Detail::text(rows)), ("projection", Detail::Names(names))],
        ..Operator::default()
    };
    let properties = PlanProperties::new(
        EquivalenceProperties::new(schema),
        Partitioning::UnknownPartitioning(partitions),
        EmissionType::Incremental,
        Boundedness::Bounded,
    );
    let properties = properties
        .with_evaluation_type(EvaluationType::Eager)
        .with_scheduling_type(SchedulingType::Cooperative);
    GpuNode::new(gpu, operator.into(), Vec::new(), properties.into()).into_plan()
}

/// A physical plan has no names for its tables, so a scan goes by its first column's.
pub(super) fn name(schema: &SchemaRef) -> String {
    schema.fields().first().map(|field| field.name().clone()).unwrap_or_default()
}

/// Only its size. With ranges, DataFusion's plan and so the kernels would depend on literals.
pub(super) fn statistics(scan: &Scan, schema: &SchemaRef) -> Statistics {
    let rows = scan.rows.map_or(Precision::Absent, Precision::Exact);
    let mut statistics = Statistics::new_unknown(schema).with_num_rows(rows);
    statistics.calculate_total_byte_size(schema);
    statistics
}
