//! Lowers connected GPU operators to one program, and runs it on a thread of its own.

use std::sync::Arc;
use std::thread;

use datafusion::common::{exec_datafusion_err, exec_err, internal_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use futures::executor::block_on;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::input::Input;
use super::metrics::RegionMetrics;
use super::output::Output;
use super::{DynamicFilter, GpuNode, Operation, Phase};
use crate::Gpu;
use crate::column::{Chunk, HostRows, Type};
use crate::pipeline::{Flow, Host, Program, Report};

#[derive(Default)]
pub struct Region {
    program: Program,
    /// The CPU plans that feed it, by input number.
    inputs: Vec<Input>,
    dynamic_filters: Vec<Arc<DynamicFilter>>,
}

impl Region {
    pub fn lower(top: &GpuNode) -> Result<Self> {
        let mut region = Self::default();
        let flow = region.lower_node(top)?;
        Ok(Self { program: region.program.output(flow), ..region })
    }

    fn lower_node(&mut self, node: &GpuNode) -> Result<Flow> {
        let operation = &node.operator.operation;
        if let Operation::Scan(scan) = operation {
            return Ok(Flow::from_resident(scan.rows, &scan.columns));
        }
        let first = self.lower_input(&node.inputs[0], operation)?;
        let result = match operation {
            Operation::Scan(_) | Operation::Project => first,
            Operation::Filter(predicate) => first.filter(predicate),
            Operation::Aggregate(phases) => phases.iter().fold(first, |flow, phase| match phase {
                Phase::Project(columns) => flow.project(columns),
                Phase::Repeat(numbers) => flow.repeat(numbers),
                Phase::Group(grouping) => self.program.aggregate(flow, grouping),
            }),
            Operation::Join { join, dynamic_filter, .. } => {
                let build = self.program.build(first, join);
                if let Some(filter) = dynamic_filter {
                    let keys: Vec<_> = filter.keys.iter().map(|key| key.position).collect();
                    self.program.report_bounds(&build, &keys, self.dynamic_filters.len());
                    self.dynamic_filters.push(Arc::clone(filter));
                }
                let probe = self.lower_input(&node.inputs[1], operation)?;
                self.program.join(build, probe, join)
            }
        };
        Ok(result.project(&node.operator.columns))
    }

    fn lower_input(&mut self, plan: &Arc<dyn ExecutionPlan>, parent: &Operation) -> Result<Flow> {
        if let Some(node) = GpuNode::fusable(plan.as_ref()).filter(|_| !parent.numbers_rows()) {
            return self.lower_node(node);
        }
        let schema = plan.schema();
        let types = schema.fields().iter().map(|field| Type::of(field.data_type()));
        let Some(types) = types.collect::<Option<Vec<_>>>() else {
            return internal_err!("{} has a column that the GPU cannot hold", plan.name());
        };
        let flow = Flow::from_host(self.inputs.len(), &types);
        self.inputs.push(Input::new(Arc::clone(plan)));
        Ok(flow)
    }

    /// Returns the streams of `top`'s partitions. Dropping them all stops the run.
    pub fn start(
        self,
        top: &GpuNode,
        context: Arc<TaskContext>,
    ) -> Result<Vec<SendableRecordBatchStream>> {
        let (output, partitions) = Output::new(top, context.session_config().batch_size());
        let (gpu, metrics) = (top.gpu.clone(), RegionMetrics::new(&top.metrics));
        let mut host = Surroundings {
            gpu: gpu.clone(),
            context,
            inputs: self.inputs,
            dynamic_filters: self.dynamic_filters,
            output,
            metrics,
        };
        let runtime = Handle::try_current().map_err(|error| exec_datafusion_err!("{error}"))?;
        let (finished, outcome) = oneshot::channel();
        // Not on the runtime's blocking pool: enough regions would fill it, and then wait for ever
        // on their inputs, which need it too.
        thread::Builder::new().name("dfcuda-region".into()).spawn(move || {
            let _inside_runtime = runtime.enter();
            let ran = self.program.run(&gpu, &mut host);
            drop(host);
            finished.send(ran).ok();
        })?;
        Ok(partitions.into_streams(outcome))
    }
}

struct Surroundings {
    gpu: Gpu,
    context: Arc<TaskContext>,
    inputs: Vec<Input>,
    dynamic_filters: Vec<Arc<DynamicFilter>>,
    output: Output,
    metrics: RegionMetrics,
}

fn cancelled<T>() -> Result<T> {
    exec_err!("the query was cancelled")
}

impl Host for Surroundings {
    type Error = DataFusionError;

    fn next_chunk(&mut self, input: usize) -> Result<Option<Chunk>> {
        block_on(async {
            tokio::select! {
                biased;
                chunk = self.inputs[input].next(&self.gpu, &self.context) => chunk,
                () = self.output.abandoned() => cancelled(),
            }
        })
    }

    fn emit(&mut self, rows: HostRows) -> Result<()> {
        if block_on(self.output.send(rows))? { Ok(()) } else { cancelled() }
    }

    fn bounds(&mut self, join: usize, row: HostRows) -> Result<()> {
        self.dynamic_filters[join].publish(&row)
    }

    fn report(&mut self, report: Report) -> Result<()> {
        self.metrics.record(report);
        if self.output.is_abandoned() { cancelled() } else { Ok(()) }
    }
}
