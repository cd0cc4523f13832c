//! Keeps spilled batches in host memory while the pool allows, and then in DataFusion's files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SpillFile, TaskContext};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use futures::executor::block_on_stream;

use super::memory::HostMemory;

pub type RecordBatches = Box<dyn Iterator<Item = Result<RecordBatch>>>;

/// What the stores of one run share.
pub struct SpillStorage {
    context: Arc<TaskContext>,
    memory: HostMemory,
    metrics: SpillMetrics,
}

impl SpillStorage {
    pub fn new(context: Arc<TaskContext>, metrics: &ExecutionPlanMetricsSet) -> Arc<Self> {
        let memory = HostMemory::new("GpuSpill", &context);
        Arc::new(Self { context, memory, metrics: SpillMetrics::new(metrics, 0) })
    }
}

pub struct SpillStore {
    storage: Arc<SpillStorage>,
    in_memory: Vec<(RecordBatch, MemoryReservation)>,
    /// Has all the batches from the first that found no room.
    file: Option<File>,
}

struct File {
    manager: SpillManager,
    writer: Writer,
    finished: Option<Arc<dyn SpillFile>>,
}

/// Appends a batch or, given none, finishes the file. DataFusion does not export its own type.
type Writer = Box<dyn FnMut(Option<&RecordBatch>) -> Result<Option<Arc<dyn SpillFile>>>>;

impl File {
    fn create(
        SpillStorage { context, metrics, .. }: &SpillStorage,
        schema: SchemaRef,
    ) -> Result<Self> {
        let manager = SpillManager::new(context.runtime_env(), metrics.clone(), schema)
            .with_compression_type(context.session_config().spill_compression());
        let mut file = manager.create_in_progress_file("a GPU join or aggregate")?;
        let writer: Writer = Box::new(move |batch| match batch {
            Some(batch) => file.append_batch(batch).map(|_| None),
            None => file.finish(),
        });
        Ok(Self { manager, writer, finished: None })
    }
}

impl SpillStore {
    pub fn new(storage: Arc<SpillStorage>) -> Self {
        Self { storage, in_memory: Vec::new(), file: None }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => match self.storage.memory.try_reserve(batch.get_array_memory_size()) {
                Some(reservation) => {
                    self.in_memory.push((batch, reservation));
                    return Ok(());
                }
                None => self.file.insert(File::create(&self.storage, batch.schema())?),
            },
        };
        (file.writer)(Some(&batch)).map(drop)
    }

    /// Call after the last batch, and before any reading.
    pub fn close(&mut self) -> Result<()> {
        if let Some(File { writer, finished, .. }) = &mut self.file {
            *finished = writer(None)?;
            *writer = Box::new(|_| internal_err!("the spill file is closed"));
        }
        Ok(())
    }

    /// The same batches in the same order, on every call.
    pub fn read(&self) -> Result<RecordBatches> {
        let in_memory = Vec::from_iter(self.in_memory.iter().map(|(batch, _)| Ok(batch.clone())));
        let mut on_disk = None;
        if let Some(File { manager, finished, .. }) = &self.file {
            let read = |file| manager.read_spill_as_stream_unbuffered(file, None);
            on_disk = finished.clone().map(read).transpose()?;
        }
        Ok(Box::new(in_memory.into_iter().chain(on_disk.into_iter().flat_map(block_on_stream))))
    }
}
