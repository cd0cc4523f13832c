//! Uploads chunks on every core, however few partitions they come from.

use std::collections::VecDeque;
use std::iter;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::execution::TaskContext;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::memory::{HostMemory, HostPermit};
use super::prefilter::Prefilter;
use crate::column::{ChunkBatches, Chunks, PrefetchedChunk};
use crate::device::{CORES, Gpu};
use crate::error::Result;

/// One queued, one being made and one waiting on the device keep a core busy.
const CHUNKS_PER_CORE: usize = 3;

pub struct Upload {
    /// If its worker dies, waiting for it fails.
    pub chunks: oneshot::Receiver<Result<Chunks>>,
    _memory: HostPermit,
}

/// Its workers take jobs until there are none, and then end. They never wait for one, because a
/// runtime has only so many blocking threads; nor are they woken for each, which idles a core.
pub struct Uploader {
    gpu: Gpu,
    types: Vec<DataType>,
    prefilter: Prefilter,
    uploads: mpsc::Sender<Upload>,
    queue: Mutex<Queue>,
    memory: HostMemory,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<(Vec<RecordBatch>, oneshot::Sender<Result<Chunks>>)>,
    workers: usize,
}

impl Uploader {
    /// Uploads arrive in the order of their submission.
    pub fn new(
        gpu: Gpu,
        types: Vec<DataType>,
        prefilter: Prefilter,
        context: &TaskContext,
    ) -> (Arc<Self>, mpsc::Receiver<Upload>) {
        let (uploads, receiver) = mpsc::channel(CHUNKS_PER_CORE * *CORES);
        let memory = HostMemory::new("GpuUpload", context);
        (
            Arc::new(Self { gpu, types, prefilter, uploads, queue: Mutex::default(), memory }),
            receiver,
        )
    }

    /// Waits for room, but not for the upload.
    pub async fn submit(self: &Arc<Self>, ChunkBatches { batches, bytes }: ChunkBatches) {
        let memory = self.memory.reserve(bytes).await;
        let Ok(place) = self.uploads.reserve().await else {
            return;
        };
        let (done, chunks) = oneshot::channel();
        let mut queue = self.queue.lock();
        place.send(Upload { chunks, _memory: memory });
        queue.jobs.push_back((batches, done));
        if queue.workers < *CORES {
            queue.workers += 1;
            drop(queue);
            let uploader = Arc::clone(self);
            tokio::task::spawn_blocking(move || uploader.work());
        }
    }

    fn work(&self) {
        loop {
            let mut queue = self.queue.lock();
            let Some((batches, done)) = queue.jobs.pop_front() else {
                queue.workers -= 1;
                return;
            };
            drop(queue);
            if !done.is_closed() {
                done.send(self.upload(batches)).ok();
            }
        }
    }

    fn upload(&self, batches: Vec<RecordBatch>) -> Result<Chunks> {
        let batches = self.prefilter.apply(batches);
        match batches.is_empty() {
            true => Ok(Box::new(iter::empty())),
            false => PrefetchedChunk::split(&self.gpu, &self.types, batches),
        }
    }
}
