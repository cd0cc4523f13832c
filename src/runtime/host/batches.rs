//! Drains all partitions of a CPU plan at once, as chunks on the device.

use std::sync::Arc;

use datafusion::common::runtime::JoinSet;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::TryStreamExt;
use tokio::sync::mpsc;

use super::join_error::task_failed;
use super::prefilter::Prefilter;
use super::uploader::{Upload, Uploader};
use crate::column::{ChunkCoalescer, Chunks, PrefetchedChunk};
use crate::device::Gpu;

/// Dropping this stops the partitions.
pub struct BatchReader {
    uploads: mpsc::Receiver<Upload>,
    received: Option<Chunks>,
    partitions: JoinSet<Result<()>>,
    failure: Option<DataFusionError>,
}

impl BatchReader {
    pub fn start(
        plan: &Arc<dyn ExecutionPlan>,
        prefilter: Prefilter,
        gpu: &Gpu,
        context: &Arc<TaskContext>,
    ) -> Self {
        let types = plan.schema().fields().iter().map(|field| field.data_type().clone()).collect();
        let (uploader, uploads) = Uploader::new(gpu.clone(), types, prefilter, context);
        let mut partitions = JoinSet::new();
        for partition in 0..plan.output_partitioning().partition_count() {
            let (plan, context) = (Arc::clone(plan), Arc::clone(context));
            let (uploader, chunk_rows) = (Arc::clone(&uploader), gpu.properties().chunk_rows);
            partitions.spawn(async move {
                drain(plan.execute(partition, context)?, chunk_rows, uploader).await
            });
        }
        Self { uploads, received: None, partitions, failure: None }
    }

    pub fn has_ended(&self) -> bool {
        self.uploads.is_closed()
    }

    /// `None` only once every partition has ended well.
    pub async fn next(&mut self) -> Result<Option<PrefetchedChunk>> {
        let Self { uploads, received, partitions, failure } = self;
        loop {
            if let Some(chunk) = received.as_mut().and_then(Iterator::next).transpose()? {
                return Ok(Some(chunk));
            }
            tokio::select! {
                biased;
                // The rows from before a partition's error come first: they may satisfy a LIMIT.
                Some(mut upload) = uploads.recv() => {
                    let lost = |_| exec_datafusion_err!("the thread that was uploading a chunk has gone");
                    *received = Some((&mut upload.chunks).await.map_err(lost)??);
                }
                Some(ended) = partitions.join_next(), if failure.is_none() => {
                    *failure = ended.map_err(task_failed).flatten().err().inspect(|_| uploads.close());
                }
                else => return failure.take().map_or(Ok(None), Err),
            }
        }
    }
}

async fn drain(
    mut stream: SendableRecordBatchStream,
    chunk_rows: usize,
    uploader: Arc<Uploader>,
) -> Result<()> {
    let mut coalescer = ChunkCoalescer::sampling(chunk_rows);
    let ending = loop {
        let batch = match stream.try_next().await {
            Ok(Some(batch)) => batch,
            ending => break ending,
        };
        for full in coalescer.push(batch) {
            uploader.submit(full).await;
        }
    };
    if let Some(rest) = coalescer.flush() {
        uploader.submit(rest).await;
    }
    ending.map(drop)
}
