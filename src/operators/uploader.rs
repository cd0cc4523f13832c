//! Uploads chunks on every core, however few partitions they come from.

use std::collections::VecDeque;
use std::num::NonZero;
use std::pin::pin;
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use datafusion::common::runtime::JoinSet;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::JoinError;

use crate::column::{Chunk, Type};
use crate::{Gpu, Result};

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));

/// One queued, one being made and one waiting on the device keep a core busy.
const CHUNKS_PER_CORE: usize = 3;

/// Its workers take jobs until there are none, and then end. They never wait for one, because a
/// runtime has only so many blocking threads; nor are they woken for each, which idles a core.
pub struct Uploader {
    gpu: Gpu,
    types: Vec<Type>,
    chunks: mpsc::Sender<Result<Chunk>>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<(Vec<RecordBatch>, mpsc::OwnedPermit<Result<Chunk>>)>,
    workers: usize,
}

impl Uploader {
    /// The channel closes once the uploader is dropped and its workers have ended.
    pub fn new(gpu: Gpu, types: Vec<Type>) -> (Arc<Self>, mpsc::Receiver<Result<Chunk>>) {
        let (chunks, receiver) = mpsc::channel(CHUNKS_PER_CORE * *CORES);
        (Arc::new(Self { gpu, types, chunks, queue: Mutex::default() }), receiver)
    }

    /// Waits for room, but not for the upload. The caller must see the last `workers` end well.
    pub async fn submit(
        self: &Arc<Self>,
        batches: Vec<RecordBatch>,
        workers: &mut JoinSet<()>,
    ) -> Result<(), JoinError> {
        let mut room = pin!(self.chunks.clone().reserve_owned());
        let place = loop {
            tokio::select! {
                biased;
                Some(ended) = workers.join_next() => ended?,
                place = &mut room => break place,
            }
        };
        let Ok(place) = place else {
            return Ok(());
        };
        let mut queue = self.queue.lock();
        queue.jobs.push_back((batches, place));
        if queue.workers < *CORES {
            queue.workers += 1;
            drop(queue);
            let uploader = Arc::clone(self);
            workers.spawn_blocking(move || uploader.work());
        }
        Ok(())
    }

    fn work(&self) {
        loop {
            let mut queue = self.queue.lock();
            let Some((batches, place)) =
                queue.jobs.pop_front().filter(|_| !self.chunks.is_closed())
            else {
                queue.workers -= 1;
                return;
            };
            drop(queue);
            place.send(Chunk::upload(&self.gpu, &self.types, &batches));
        }
    }
}
