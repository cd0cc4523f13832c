//! Connects a running program to DataFusion.

use std::sync::Arc;

use datafusion::common::exec_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use futures::executor::block_on;

use super::input::Input;
use super::metrics::RegionMetrics;
use super::output::Output;
use super::spill_store::{HostSpillStore, Storage};
use super::{DynamicFilter, PlanRegions};
use crate::Gpu;
use crate::column::{HostRows, PrefetchedChunk};
use crate::runtime::{Host, Report, SpillStore};

pub struct ExecutionContext {
    pub gpu: Gpu,
    pub context: Arc<TaskContext>,
    pub plan_regions: Option<Arc<PlanRegions>>,
    pub inputs: Vec<Input>,
    /// The inputs' numbers, in the order that the program reads them.
    pub reading_order: Vec<usize>,
    pub dynamic_filters: Vec<Arc<DynamicFilter>>,
    pub output: Output,
    pub storage: Arc<Storage>,
    pub metrics: RegionMetrics,
}

fn cancelled<T>() -> Result<T> {
    exec_err!("the query was cancelled")
}

impl Host for ExecutionContext {
    type Error = DataFusionError;

    fn query(&self) -> usize {
        Arc::as_ptr(&self.context).addr()
    }

    fn take_query_sources(&self) -> Vec<String> {
        self.plan_regions.iter().flat_map(|regions| regions.take_sources(&self.gpu)).collect()
    }

    fn ensure_wanted(&self) -> Result<()> {
        if self.output.is_abandoned() { cancelled() } else { Ok(()) }
    }

    /// While a long input is read, the next one starts, and uses the cores that are idle. After a
    /// short input it does not start early, since a few keys may prune most of it. Nor does it if
    /// its chunks would wait in pinned memory, which spilling needs.
    fn next_chunk(&mut self, input: usize) -> Result<Option<PrefetchedChunk>> {
        let mut later = self.reading_order.iter().skip_while(|&&other| other != input).skip(1);
        if self.inputs[input].is_long(&self.gpu)
            && PrefetchedChunk::fits_on_device(&self.gpu)
            && let Some(&next) = later.find(|&&next| !self.inputs[next].has_ended())
        {
            self.inputs[next].start(&self.gpu, &self.context);
        }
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

    fn new_spill_store(&self) -> Box<dyn SpillStore<DataFusionError>> {
        Box::new(HostSpillStore::new(Arc::clone(&self.storage)))
    }

    fn report(&mut self, report: Report) {
        self.metrics.record(report);
    }
}
