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

use super::{Detail, GpuNode, Operation, Operator};
use crate::Gpu;
use crate::column::ResidentColumn;
use crate::ir::Expr;

#[derive(Debug)]
pub struct Scan {
    /// The first rows of the columns, which may have more.
    pub rows: usize,
    pub columns: Vec<Arc<ResidentColumn>>,
}

impl Scan {
    /// Only its size. With ranges, DataFusion's plan and so the kernels would depend on literals.
    pub(super) fn statistics(&self, schema: &SchemaRef) -> Statistics {
        let mut statistics =
            Statistics::new_unknown(schema).with_num_rows(Precision::Exact(self.rows));
        statistics.calculate_total_byte_size(schema);
        statistics
    }

    /// `schema` has a field for each column.
    pub fn into_plan(
        self,
        gpu: Gpu,
        schema: SchemaRef,
        partitions: usize,
    ) -> Arc<dyn ExecutionPlan> {
        let names = schema.fields().iter().map(|field| field.name().clone()).collect();
        let operator = Operator {
            columns: (0..).zip(&self.columns).map(|(at, c)| Expr::column(c.ty, at)).collect(),
            details: vec![("rows", Detail::text(self.rows)), ("projection", Detail::Names(names))],
            expressions: Vec::new(),
            operation: Operation::Scan(self),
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
}
