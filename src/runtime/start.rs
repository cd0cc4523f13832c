//! Starts a run on a thread of its own, and hands back its output as DataFusion's streams.

use std::sync::{Arc, LazyLock};

use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;

use super::executable::Executable;
use super::host::{DynamicFilter, ExecutionContext, Input, Output, RegionMetrics, SpillStorage};
use super::host_filter::HostFilter;

/// Regions run on its blocking threads, and not on the caller's: enough regions would take all of
/// those, and then wait for ever on their inputs, which need some too.
///
/// Idle threads are reused, since starting one, and its first call to the driver, take as long as a
/// small query's kernels.
static REGION_THREADS: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_current_thread()
        .max_blocking_threads(usize::MAX)
        .thread_name("dfcuda-region")
        .build()
        .expect("a runtime without drivers needs nothing of the system")
});

/// What joins a run to the DataFusion plan around it.
pub struct Connections {
    /// The CPU plans that the program reads, by input number.
    pub inputs: Vec<Arc<dyn ExecutionPlan>>,
    /// Those that the program publishes bounds to, by number.
    pub dynamic_filters: Vec<Arc<DynamicFilter>>,
    /// Applied to the program's output.
    pub host_filter: Option<Arc<HostFilter>>,
    /// The output's schema and partitions.
    pub properties: Arc<PlanProperties>,
    pub metrics: ExecutionPlanMetricsSet,
    /// The metrics of the operators whose rows the program counts, by number.
    pub counted: Vec<ExecutionPlanMetricsSet>,
    /// The kernel sources of the query's other regions, to be compiled along with this one's.
    pub other_sources: Box<dyn FnOnce() -> Vec<String> + Send>,
}

/// Returns a stream for each output partition. Dropping them all cancels the run.
pub fn start(
    executable: Arc<Executable>,
    connections: Connections,
    task: Arc<TaskContext>,
) -> Result<Vec<SendableRecordBatchStream>> {
    let Connections { dynamic_filters, host_filter, properties, metrics, .. } = connections;
    dynamic_filters.iter().try_for_each(|filter| filter.withdraw())?;
    let batch_size = task.session_config().batch_size();
    let (finished, outcome) = oneshot::channel();
    let (output, streams) = Output::new(&properties, host_filter, &metrics, batch_size, outcome);
    let mut context = ExecutionContext {
        gpu: executable.gpu.clone(),
        metrics: RegionMetrics::new(&metrics, connections.counted),
        spill_storage: SpillStorage::new(Arc::clone(&task), &metrics),
        task,
        inputs: connections.inputs.into_iter().map(Input::new).collect(),
        reading_order: executable.program.host_inputs().collect(),
        dynamic_filters,
        output,
    };
    let runtime = Handle::try_current().map_err(|error| exec_datafusion_err!("{error}"))?;
    REGION_THREADS.spawn_blocking(move || {
        let _inside_runtime = runtime.enter();
        let result = executable.run(&mut context, connections.other_sources);
        // Whoever sees the streams end must find the memory given back.
        drop((context, executable));
        finished.send(result).ok();
    });
    Ok(streams)
}
