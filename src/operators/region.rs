//! Lowers connected GPU operators to one program, and runs it on a thread of its own.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::{exec_datafusion_err, internal_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::context::ExecutionContext;
use super::input::Input;
use super::metrics::RegionMetrics;
use super::output::Output;
use super::spill_store::Storage;
use super::{DynamicFilter, GpuNode, scan, threads};
use crate::column::Type;
use crate::ir::{KeyBounds, Node, Plan, Program, Scan};
use crate::optimizer::optimize;

pub struct Region {
    program: Program,
    /// The CPU plans that feed it, by input number.
    inputs: Vec<Input>,
    dynamic_filters: Vec<Arc<DynamicFilter>>,
    /// The metrics of the operators whose rows are counted, by their number.
    counted: Vec<ExecutionPlanMetricsSet>,
}

/// Puts a region's operators together as one plan, and numbers what that plan refers to.
#[derive(Default)]
struct PlanBuilder {
    inputs: Vec<Input>,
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
        let input = Input::new(Arc::clone(input));
        let scan = Scan::host(scan::name(&schema), self.inputs.len(), &types, input.table_rows());
        self.inputs.push(input);
        Ok(Plan::new(Node::Scan(scan), Vec::new()))
    }
}

impl Region {
    pub fn lower(top: &GpuNode) -> Result<Self> {
        let mut builder = PlanBuilder::default();
        let optimized = optimize(builder.operator(top)?, top.gpu.budget().available_to_query());
        optimized.join_order.inspect(|order| log::debug!("the join order is {order}"));
        let PlanBuilder { inputs, dynamic_filters, counted } = builder;
        Ok(Self { program: optimized.program, inputs, dynamic_filters, counted })
    }

    /// Of the kernels that `top`'s region will need.
    pub fn sources(top: &GpuNode) -> Result<Vec<String>> {
        Ok(Self::lower(top)?.program.sources(&top.gpu))
    }

    /// Returns the streams of `top`'s partitions. Dropping them all stops the run.
    pub fn start(
        self,
        top: &GpuNode,
        context: Arc<TaskContext>,
    ) -> Result<Vec<SendableRecordBatchStream>> {
        self.dynamic_filters.iter().try_for_each(|filter| filter.withdraw())?;
        let (output, partitions) = Output::new(top, context.session_config().batch_size());
        let (gpu, metrics) = (top.gpu.clone(), RegionMetrics::new(&top.metrics, self.counted));
        let mut host = ExecutionContext {
            gpu: gpu.clone(),
            storage: Storage::new(Arc::clone(&context), &top.metrics),
            context,
            plan_regions: top.plan_regions.get().cloned(),
            inputs: self.inputs,
            reading_order: self.program.inputs().collect(),
            dynamic_filters: self.dynamic_filters,
            output,
            metrics,
        };
        let runtime = Handle::try_current().map_err(|error| exec_datafusion_err!("{error}"))?;
        let (finished, outcome) = oneshot::channel();
        threads::spawn(move || {
            let _inside_runtime = runtime.enter();
            let ran = self.program.run(&gpu, &mut host);
            drop((host, self.program, gpu));
            finished.send(ran).ok();
        })?;
        Ok(partitions.into_streams(outcome))
    }
}
