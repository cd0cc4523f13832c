//! Where spilled batches go: host memory while the pool allows, and then DataFusion's files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SpillFile, TaskContext};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use futures::executor::block_on_stream;

use super::memory::HostMemory;

pub struct SpillStorage {
    context: Arc<TaskContext>,
    pub memory: HostMemory,
    metrics: SpillMetrics,
}

impl SpillStorage {
    pub fn new(context: Arc<TaskContext>, metrics: &ExecutionPlanMetricsSet) -> Arc<Self> {
        let memory = HostMemory::new("GpuSpill", &context);
        Arc::new(Self { context, memory, metrics: SpillMetrics::new(metrics, 0) })
    }

    pub fn create_file(&self, schema: SchemaRef) -> Result<BatchFile> {
        let manager = SpillManager::new(self.context.runtime_env(), self.metrics.clone(), schema)
            .with_compression_type(self.context.session_config().spill_compression());
        let mut file = manager.create_in_progress_file("a GPU join or aggregate")?;
        let writer: Writer = Box::new(move |batch| match batch {
            Some(batch) => file.append_batch(batch).map(|_| None),
            None => file.finish(),
        });
        Ok(BatchFile { manager, writer, finished: None })
    }
}

/// Appends a batch or, given none, finishes the file. DataFusion does not export its own type.
type Writer = Box<dyn FnMut(Option<&RecordBatch>) -> Result<Option<Arc<dyn SpillFile>>>>;

pub struct BatchFile {
    manager: SpillManager,
    writer: Writer,
    finished: Option<Arc<dyn SpillFile>>,
}

impl BatchFile {
    pub fn append(&mut self, batch: &RecordBatch) -> Result<()> {
        (self.writer)(Some(batch)).map(drop)
    }

    pub fn close(&mut self) -> Result<()> {
        self.finished = (self.writer)(None)?;
        self.writer = Box::new(|_| internal_err!("the spill file is closed"));
        Ok(())
    }

    pub fn read(&self) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let read = |file| self.manager.read_spill_as_stream_unbuffered(file, None);
        Ok(self.finished.clone().map(read).transpose()?.into_iter().flat_map(block_on_stream))
    }
}
