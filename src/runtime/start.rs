//! Starts a run on a thread of its own, and hands back its output as DataFusion's streams.

use std::sync::{Arc, mpsc};
use std::{io, thread};

use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::executable::Executable;
use super::gpu_kernels::GpuKernels;
use super::host::{
    DynamicFilter, ExecutionContext, Input, InputPlan, Output, RegionMetrics, SpillStorage,
};
use super::host_filter::HostFilter;
use crate::ir::FilterId;

type Job = Box<dyn FnOnce() + Send>;

/// Starting a thread, and its first call to the driver, take as long as a small query's kernels.
static IDLE_THREADS: Mutex<Vec<mpsc::Sender<Job>>> = Mutex::new(Vec::new());
const MAX_IDLE_THREADS: usize = 64;

/// Never queues the job, as Tokio's blocking pool may: the regions ahead of it could be waiting for it.
fn spawn(mut job: Job) -> io::Result<()> {
    if let Some(idle) = IDLE_THREADS.lock().pop() {
        return idle.send(job).map_err(|_| io::Error::other("an idle thread has ended"));
    }
    let work = move || loop {
        job();
        let (sender, jobs) = mpsc::channel();
        let mut idle = IDLE_THREADS.lock();
        idle.push(sender);
        idle.truncate(MAX_IDLE_THREADS);
        drop(idle);
        let Ok(next) = jobs.recv() else { break };
        job = next;
    };
    thread::Builder::new().name("dfcuda-region".into()).spawn(work).map(drop)
}

/// What joins a run to the DataFusion plan around it.
pub struct RunInputs {
    /// What the program reads, by input number.
    pub inputs: Vec<InputPlan>,
    /// Those that DataFusion planned, by number.
    pub dynamic_filters: Vec<Arc<DynamicFilter>>,
    /// The filter of the join at the top, if the CPU must apply it.
    pub host_filter: Option<Arc<HostFilter>>,
    pub properties: Arc<PlanProperties>,
    pub metrics: ExecutionPlanMetricsSet,
    /// The metrics of the operators whose rows the program counts, by number.
    pub counted_operators: Vec<ExecutionPlanMetricsSet>,
    /// The kernel sources of the query's other regions, to be compiled along with this one's.
    pub other_sources: Box<dyn FnOnce(GpuKernels) -> Vec<String> + Send>,
    pub kernels: GpuKernels,
}

/// Returns a stream for each output partition. Dropping them all cancels the run.
pub fn start(
    executable: Arc<Executable>,
    run_inputs: RunInputs,
    task: Arc<TaskContext>,
) -> Result<Vec<SendableRecordBatchStream>> {
    let RunInputs {
        mut inputs, dynamic_filters: planned, host_filter, properties, metrics, ..
    } = run_inputs;
    planned.iter().try_for_each(|filter| filter.withdraw())?;
    let filter = |id| match id {
        FilterId::Planned(number) => (id, Arc::clone(&planned[number])),
        FilterId::Added { input, column, .. } => (id, Arc::new(inputs[input].add_filter(column))),
    };
    let dynamic_filters = executable.program.dynamic_filters().map(filter).collect();
    let batch_size = task.session_config().batch_size();
    let (finished, result) = oneshot::channel();
    let dictionaries = executable.program.output_dictionaries.clone();
    let (output, streams) =
        Output::new(&properties, dictionaries, host_filter, &metrics, batch_size, result);
    let region_metrics = RegionMetrics::new(&metrics, run_inputs.counted_operators);
    let mut inputs = Vec::from_iter(inputs.into_iter().map(|it| Input::new(it, &region_metrics)));
    executable.program.prefiltered_inputs().for_each(|input| inputs[input].awaited_keys += 1);
    let mut context = ExecutionContext {
        gpu: executable.gpu.clone(),
        metrics: region_metrics,
        spill_storage: SpillStorage::new(Arc::clone(&task), &metrics),
        task,
        inputs,
        reading_order: executable.program.host_inputs().collect(),
        dynamic_filters,
        output,
    };
    let runtime = Handle::try_current().map_err(|error| exec_datafusion_err!("{error}"))?;
    spawn(Box::new(move || {
        let _inside_runtime = runtime.enter();
        let result = executable.run(&mut context, run_inputs.kernels, run_inputs.other_sources);
        // Whoever sees the streams end must find the memory given back.
        drop((context, executable));
        finished.send(result).ok();
    }))?;
    Ok(streams)
}
