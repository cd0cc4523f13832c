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
use super::{DynamicFilter, GpuNode, Operation, Phase, threads};
use crate::column::Type;
use crate::ir::Program;
use crate::optimizer::{Planner, Rows};

/// Rows of a table this small reach the host in their order, which costs a sort there.
const MOST_ORDERED_ROWS: usize = 1 << 16;

pub struct Region {
    program: Program,
    /// The CPU plans that feed it, by input number.
    inputs: Vec<Input>,
    dynamic_filters: Vec<Arc<DynamicFilter>>,
    /// The metrics of the operators whose rows are counted, by their number.
    counted: Vec<ExecutionPlanMetricsSet>,
}

struct Lowering {
    planner: Planner,
    inputs: Vec<Input>,
    dynamic_filters: Vec<Arc<DynamicFilter>>,
    counted: Vec<ExecutionPlanMetricsSet>,
}

impl Lowering {
    fn node(&mut self, node: &GpuNode) -> Result<Rows> {
        let inputs = node.inputs.iter().map(|input| self.input(input, node));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?.into_iter();
        let mut input = || inputs.next().expect("an operator has its inputs");
        let planner = &mut self.planner;
        let result = match &node.operator.operation {
            Operation::Scan(scan) => {
                let is_one_partition = node.properties.partitioning.partition_count() == 1;
                planner.scan(
                    scan.rows,
                    &scan.columns,
                    is_one_partition || scan.rows <= MOST_ORDERED_ROWS,
                )
            }
            Operation::Project => input(),
            Operation::Filter(predicate) => planner.filter(input(), predicate),
            Operation::TopK(top) => planner.top_k(input(), top),
            Operation::Aggregate(phases) => {
                phases.iter().fold(input(), |rows, phase| match phase {
                    Phase::Project(columns) => planner.project(rows, columns),
                    Phase::Repeat(numbers) => planner.repeat(rows, numbers),
                    Phase::Group(grouping) => planner.aggregate(rows, grouping),
                })
            }
            Operation::Join { join, dynamic_filter, may_reorder, .. } => {
                let bounds = dynamic_filter.as_ref().map(|filter| {
                    self.dynamic_filters.push(Arc::clone(filter));
                    (
                        filter.keys.iter().map(|key| key.position).collect(),
                        self.dynamic_filters.len() - 1,
                    )
                });
                planner.join(input(), input(), join, bounds, *may_reorder)
            }
        };
        Ok(planner.project(result, &node.operator.columns))
    }

    fn input(&mut self, plan: &Arc<dyn ExecutionPlan>, parent: &GpuNode) -> Result<Rows> {
        if let Some(node) = parent.fused(plan.as_ref()) {
            let mut rows = self.node(node)?;
            if node.counts_rows.load(Relaxed) {
                rows.count_rows_as(self.counted.len());
                self.counted.push(node.metrics.clone());
            }
            return Ok(rows);
        }
        let schema = plan.schema();
        let types = schema.fields().iter().map(|field| Type::of(field.data_type()));
        let Some(types) = types.collect::<Option<Vec<_>>>() else {
            return internal_err!("{} has a column that the GPU cannot hold", plan.name());
        };
        let input = Input::new(Arc::clone(plan));
        let rows = self.planner.host(self.inputs.len(), types, input.table_rows());
        self.inputs.push(input);
        Ok(rows)
    }
}

impl Region {
    pub fn lower(top: &GpuNode) -> Result<Self> {
        let mut lowering = Lowering {
            planner: Planner::new(&top.gpu),
            inputs: Vec::new(),
            dynamic_filters: Vec::new(),
            counted: Vec::new(),
        };
        let rows = lowering.node(top)?;
        let Lowering { planner, inputs, dynamic_filters, counted } = lowering;
        Ok(Self { program: planner.finish(rows), inputs, dynamic_filters, counted })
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
