//! Lowers connected GPU operators to one program, and runs it on a thread of its own.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::internal_err;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion::{Continue, Stop};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use super::{GpuNode, scan};
use crate::column::Type;
use crate::ir::{KeyBounds, Node, Plan, Scan};
use crate::optimizer::optimize;
use crate::runtime::{self, Connections, DynamicFilter, Executable};

pub struct Region {
    executable: Arc<Executable>,
    /// The CPU plans that feed it, by input number.
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    dynamic_filters: Vec<Arc<DynamicFilter>>,
    /// The metrics of the operators whose rows are counted, by their number.
    counted: Vec<ExecutionPlanMetricsSet>,
}

/// Puts a region's operators together as one plan, and numbers what that plan refers to.
#[derive(Default)]
struct PlanBuilder {
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    dynamic_filters: Vec<Arc<DynamicFilter>>,
    counted: Vec<ExecutionPlanMetricsSet>,
}

impl PlanBuilder {
    fn operator(&mut self, gpu_node: &GpuNode) -> Result<Plan> {
        let inputs = gpu_node.inputs.iter().map(|input| self.input(input, gpu_node));
        let inputs = inputs.collect::<Result<_>>()?;
        let mut nodes = gpu_node.operator.nodes.iter().cloned();
        let mut first = nodes.next().expect("an operator has a node");
        if let (Node::Join(join), Some(filter)) = (&mut first, &gpu_node.operator.dynamic_filter) {
            let keys = filter.keys.iter().map(|key| key.position).collect();
            join.bounds = Some(KeyBounds { keys, filter: self.dynamic_filters.len() });
            self.dynamic_filters.push(Arc::clone(filter));
        }
        Ok(nodes.fold(Plan::new(first, inputs), |input, node| Plan::new(node, vec![input])))
    }

    fn input(&mut self, input: &Arc<dyn ExecutionPlan>, parent: &GpuNode) -> Result<Plan> {
        if let Some(node) = parent.fused(input.as_ref()) {
            let mut plan = self.operator(node)?;
            if node.counts_rows.load(Relaxed) {
                plan.counted.push(self.counted.len());
                self.counted.push(node.metrics.clone());
            }
            return Ok(plan);
        }
        let schema = input.schema();
        let types = schema.fields().iter().map(|field| Type::of(field.data_type()));
        let Some(types) = types.collect::<Option<Vec<_>>>() else {
            return internal_err!("{} has a column that the GPU cannot hold", input.name());
        };
        let scan =
            Scan::host(scan::name(&schema), self.inputs.len(), &types, table_rows(input.as_ref()));
        self.inputs.push(Arc::clone(input));
        Ok(Plan::new(Node::Scan(scan), Vec::new()))
    }
}

/// `None` unless it is a plain scan of a table that knows its size. Anything else may be
/// endless, or fail on rows that DataFusion would not read.
fn table_rows(plan: &dyn ExecutionPlan) -> Option<usize> {
    if !plan.children().is_empty() {
        return None;
    }
    let is_plain =
        plan.apply_expressions(&mut |expr| Ok(if expr.is::<Column>() { Continue } else { Stop }));
    let statistics = StatisticsContext::new().compute(plan, &StatisticsArgs::new());
    match (is_plain.ok()?, statistics.ok()?.num_rows) {
        (Continue, Precision::Exact(rows)) => Some(rows),
        _ => None,
    }
}

impl Region {
    pub fn lower(top: &GpuNode) -> Result<Self> {
        let mut builder = PlanBuilder::default();
        let optimized = optimize(builder.operator(top)?, top.gpu.budget().available_to_query());
        optimized.join_order.inspect(|order| log::debug!("the join order is {order}"));
        let PlanBuilder { inputs, dynamic_filters, counted } = builder;
        let executable = Arc::new(Executable::new(&top.gpu, optimized.program));
        Ok(Self { executable, inputs, dynamic_filters, counted })
    }

    /// Of the kernels that `top`'s region will need.
    pub fn sources(top: &GpuNode) -> Result<Vec<String>> {
        Ok(Self::lower(top)?.executable.sources())
    }

    /// Returns the streams of `top`'s partitions. Dropping them all stops the run.
    pub fn start(
        self,
        top: &GpuNode,
        context: Arc<TaskContext>,
    ) -> Result<Vec<SendableRecordBatchStream>> {
        let (gpu, regions) = (top.gpu.clone(), top.plan_regions.get().cloned());
        let connections = Connections {
            inputs: self.inputs,
            dynamic_filters: self.dynamic_filters,
            host_filter: top.operator.host_filter.clone(),
            properties: Arc::clone(&top.properties),
            metrics: top.metrics.clone(),
            counted: self.counted,
            other_sources: Box::new(move || {
                regions.map_or(Vec::new(), |regions| regions.take_sources(&gpu))
            }),
        };
        runtime::start(self.executable, connections, context)
    }
}
