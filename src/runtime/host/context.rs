//! What a running program needs of DataFusion.

use std::collections::HashMap;
use std::convert::Infallible;
use std::future;
use std::sync::Arc;

use datafusion::common::{Result, exec_err};
use datafusion::execution::TaskContext;
use futures::executor::block_on;

use super::dynamic_filter::DynamicFilter;
use super::input::Input;
use super::metrics::RegionMetrics;
use super::output::Output;
use super::spill_storage::SpillStorage;
use crate::column::{HostRows, PrefetchedChunk};
use crate::device::Gpu;
use crate::ir::FilterId;

pub struct ExecutionContext {
    pub gpu: Gpu,
    pub task: Arc<TaskContext>,
    pub inputs: Vec<Input>,
    /// The inputs' numbers, in the order that the program reads them.
    pub reading_order: Vec<usize>,
    pub dynamic_filters: HashMap<FilterId, Arc<DynamicFilter>>,
    pub output: Output,
    pub spill_storage: Arc<SpillStorage>,
    pub metrics: RegionMetrics,
}

fn cancelled<T>() -> Result<T> {
    exec_err!("the query was cancelled")
}

/// Runs beside the wait for a chunk, and so never ends.
async fn start_when_useful(
    next: Option<&mut Input>,
    is_after_long_input: impl Future<Output = bool>,
    gpu: &Gpu,
    task: &Arc<TaskContext>,
) -> Infallible {
    if let Some(next) = next.filter(|next| next.awaited_keys == 0)
        && (!next.may_be_pruned() || is_after_long_input.await)
    {
        next.start(gpu, task);
    }
    future::pending().await
}

impl ExecutionContext {
    /// The same for all the regions of one query.
    pub fn query_id(&self) -> usize {
        Arc::as_ptr(&self.task).addr()
    }

    /// Fails once no one waits for the result.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.output.is_abandoned() { cancelled() } else { Ok(()) }
    }

    /// The next chunk of an input, or `None` at its end.
    ///
    /// While a long input is read, the next one starts, and uses the cores that are idle. After a
    /// short input it does not start early if a few keys may prune most of it. Nor does it if its
    /// prefilter awaits keys, or if its chunks would wait in pinned memory, which spilling needs.
    pub fn next_chunk(&mut self, input: usize) -> Result<Option<PrefetchedChunk>> {
        let mut later = self.reading_order.iter().skip_while(|&&other| other != input).skip(1);
        let next = later.find(|&&next| next != input && !self.inputs[next].has_ended());
        let (current, next) = match next.filter(|_| PrefetchedChunk::fits_on_device(&self.gpu)) {
            Some(&next) => {
                let both = self.inputs.get_disjoint_mut([input, next]);
                let [current, next] = both.expect("they differ");
                (current, Some(next))
            }
            None => (&mut self.inputs[input], None),
        };
        current.start(&self.gpu, &self.task);
        let is_long = current.is_long(&self.gpu);
        block_on(async {
            tokio::select! {
                biased;
                never = start_when_useful(next, is_long, &self.gpu, &self.task) => match never {},
                chunk = current.next() => chunk,
                () = self.output.abandoned() => cancelled(),
            }
        })
    }

    /// Waits until the output has taken the rows.
    pub fn emit(&mut self, rows: HostRows) -> Result<()> {
        if block_on(self.output.send(rows))? { Ok(()) } else { cancelled() }
    }
}
