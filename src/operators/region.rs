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
use super::{GpuNode, Operation};
use crate::Gpu;
use crate::column::{Chunk, HostRows, Type};
use crate::pipeline::{Flow, Host, Program, Report};

#[derive(Default)]
pub struct Region {
    program: Program,
    /// The CPU plans that feed it, by input number.
    inputs: Vec<Input>,
}

impl Region {
    pub fn lower(top: &GpuNode) -> Result<Self> {
        let mut region = Self::default();
        let flow = region.lower_node(top)?;
        Ok(Self { program: region.program.output(flow), ..region })
    }

    fn lower_node(&mut self, node: &GpuNode) -> Result<Flow> {
        let first = self.lower_input(&node.inputs[0])?;
        let result = match &node.operator.operation {
            Operation::Project => first,
            Operation::Filter(predicate) => first.filter(predicate),
            Operation::Aggregate { keys, measures } => {
                self.program.aggregate(first, keys, measures)
            }
            Operation::Join(join) => {
                let probe = self.lower_input(&node.inputs[1])?;
                self.program.join(first, probe, join)
            }
        };
        Ok(result.project(&node.operator.columns))
    }

    fn lower_input(&mut self, plan: &Arc<dyn ExecutionPlan>) -> Result<Flow> {
        if let Some(node) = GpuNode::of(plan.as_ref()) {
            return self.lower_node(node);
        }
        let schema = plan.schema();
        let types = schema.fields().iter().map(|field| Type::of(field.data_type()));
        let Some(types) = types.collect::<Option<Vec<_>>>() else {
            return internal_err!("{} has a column that the GPU cannot hold", plan.name());
        };
        let flow = Flow::from_host(self.inputs.len(), &types);
        self.inputs.push(Input::new(Arc::clone(plan), types));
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
        let mut host =
            Surroundings { gpu: gpu.clone(), context, inputs: self.inputs, output, metrics };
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
        block_on(self.output.send(rows)).map_or_else(cancelled, Ok)
    }

    fn report(&mut self, report: Report) -> Result<()> {
        self.metrics.record(report);
        if self.output.is_abandoned() { cancelled() } else { Ok(()) }
    }
}
