//! Makes the operator that reads a cached table.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{
    Boundedness, EmissionType, EvaluationType, SchedulingType,
};
use datafusion::physical_plan::{Partitioning, PlanProperties};

use super::nodes::gpu_plan;
use super::physical::PlanRef;
use crate::Gpu;
use crate::column::ResidentColumn;
use crate::ir::{Node, Scan};
use crate::operators::{Detail, Operator, scan_name};

/// Rows of a table this small reach the host in their order, which costs a sort there.
const MOST_ORDERED_ROWS: usize = 1 << 16;

/// Reads the first `rows` rows of `columns`. `schema` has a field for each.
pub fn cached_scan(
    gpu: &Gpu,
    schema: SchemaRef,
    columns: &[Arc<ResidentColumn>],
    rows: usize,
    partitions: usize,
) -> PlanRef {
    let names = schema.fields().iter().map(|field| field.name().clone()).collect();
    let keeps_order = partitions == 1 || rows <= MOST_ORDERED_ROWS;
    let operator = Operator {
        nodes: vec![Node::Scan(Scan::cached(scan_name(&schema), columns, rows, keeps_order))],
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
    gpu_plan(gpu, operator, Vec::new(), properties.into())
}
