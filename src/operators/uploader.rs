//! Uploads chunks on every core, however few partitions they come from.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::column::Chunk;
use crate::device::CORES;
use crate::{Gpu, Result};

/// One queued, one being made and one waiting on the device keep a core busy.
const CHUNKS_PER_CORE: usize = 3;

/// A chunk on its way. If its worker dies, waiting for it fails.
pub type Upload = oneshot::Receiver<Result<Chunk>>;

/// Its workers take jobs until there are none, and then end. They never wait for one, because a
/// runtime has only so many blocking threads; nor are they woken for each, which idles a core.
pub struct Uploader {
    gpu: Gpu,
    types: Vec<DataType>,
    uploads: mpsc::Sender<Upload>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<(Vec<RecordBatch>, oneshot::Sender<Result<Chunk>>)>,
    workers: usize,
}

impl Uploader {
    /// Uploads arrive in the order of their submission.
    pub fn new(gpu: Gpu, types: Vec<DataType>) -> (Arc<Self>, mpsc::Receiver<Upload>) {
        let (uploads, receiver) = mpsc::channel(CHUNKS_PER_CORE * *CORES);
        (Arc::new(Self { gpu, types, uploads, queue: Mutex::default() }), receiver)
    }

    /// Waits for room, but not for the upload.
    pub async fn submit(self: &Arc<Self>, batches: Vec<RecordBatch>) {
        let Ok(place) = self.uploads.reserve().await else {
            return;
        };
        let (done, upload) = oneshot::channel();
        let mut queue = self.queue.lock();
        place.send(upload);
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
                done.send(Chunk::upload(&self.gpu, &self.types, &batches)).ok();
            }
        }
    }
}
