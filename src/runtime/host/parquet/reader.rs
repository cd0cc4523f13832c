//! Runs a Parquet scan: opens its files ahead, groups their row groups into tasks, and hands out
//! the tasks' chunks in the order of the files.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_expr_common::physical_expr::snapshot_generation;
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, mpsc, watch};

use super::context::{ScanContext, TASKS_PER_CORE};
use super::file::{Footer, ScannedFile};
use super::pending::{Pending, Size};
use super::prune::{Pruned, prune, prune_again};
use super::row_group::{OpenFile, RowGroup};
use super::scan::ParquetScan;
use super::task;
use crate::column::PrefetchedChunk;
use crate::device::{CORES, Gpu};
use crate::runtime::host::join_error::task_failed;
use crate::runtime::host::memory::{HostMemory, HostPermit};

/// A task makes this many chunks before the reader needs them. With fewer, most of a large row group
/// would be decoded only once the reader is waiting for it.
const CHUNKS_AHEAD: usize = 8;
/// The tasks that have started may take this fraction of the device's memory, and so many chunks.
const MEMORY_DIVISOR: usize = 4;
const MAX_CHUNKS: usize = 16;
/// For each core: the pages that may be on their way to the device.
const FETCHED_BYTES_PER_CORE: usize = 24 << 20;

/// Dropping it stops the scan.
pub struct ParquetReader {
    tasks: mpsc::Receiver<Task>,
    current: Option<Task>,
    /// Of the row groups so far that pruning has left.
    pub rows_found: watch::Receiver<usize>,
    /// Until its result has been taken.
    scheduler: Option<SpawnedTask<Result<()>>>,
}

struct Task {
    chunks: mpsc::Receiver<PrefetchedChunk>,
    result: SpawnedTask<Result<()>>,
    _permits: (HostPermit, [Option<OwnedSemaphorePermit>; 2]),
}

impl ParquetReader {
    pub fn start(scan: Arc<ParquetScan>, gpu: &Gpu, task: &Arc<TaskContext>) -> Self {
        let context = Arc::new(ScanContext::new(scan, gpu, task));
        let (sender, tasks) = mpsc::channel(TASKS_PER_CORE * *CORES);
        let scheduler = Scheduler::new(context, sender);
        let rows_found = scheduler.rows_found.subscribe();
        let scheduler = Some(SpawnedTask::spawn(scheduler.run()));
        Self { tasks, current: None, rows_found, scheduler }
    }

    /// Whether all its tasks have started.
    pub fn has_ended(&self) -> bool {
        self.tasks.is_closed()
    }

    /// `None` only once every file has been read well. The rows before an error come first.
    pub async fn next(&mut self) -> Result<Option<PrefetchedChunk>> {
        loop {
            if let Some(task) = &mut self.current
                && let Some(chunk) = task.chunks.recv().await
            {
                return Ok(Some(chunk));
            }
            if let Some(Task { result, .. }) = self.current.take() {
                result.await.map_err(task_failed)??;
            }
            self.current = self.tasks.recv().await;
            if self.current.is_none() {
                let Some(scheduler) = self.scheduler.take() else { return Ok(None) };
                scheduler.await.map_err(task_failed)??;
            }
        }
    }
}

/// Bytes that tasks take and give back.
struct Quota {
    /// A permit for each KiB.
    free: Arc<Semaphore>,
    total: usize,
}

impl Quota {
    fn new(bytes: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(bytes >> 10)), total: bytes }
    }

    async fn take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.free).acquire_many_owned((bytes.min(self.total) >> 10) as u32).await.ok()
    }
}

struct Scheduler {
    context: Arc<ScanContext>,
    tasks: mpsc::Sender<Task>,
    pending: Pending,
    rows_found: watch::Sender<usize>,
    device_memory: Quota,
    fetches: Quota,
    host_memory: HostMemory,
    /// As many large row groups are on the host at once as in DataFusion: one for each partition.
    large_fetches: Arc<Semaphore>,
}

impl Scheduler {
    fn new(context: Arc<ScanContext>, tasks: mpsc::Sender<Task>) -> Self {
        let device_bytes = context.gpu.budget().capacity() / MEMORY_DIVISOR;
        Self {
            tasks,
            pending: Pending::default(),
            rows_found: watch::Sender::new(0),
            device_memory: Quota::new(device_bytes.min(MAX_CHUNKS * context.max_bytes)),
            fetches: Quota::new(FETCHED_BYTES_PER_CORE * *CORES),
            host_memory: HostMemory::new("GpuUpload", &context.task),
            large_fetches: Arc::new(Semaphore::new(context.scan.config.file_groups.len())),
            context,
        }
    }

    async fn run(mut self) -> Result<()> {
        let context = Arc::clone(&self.context);
        let partitions = context.scan.config.file_groups.iter().enumerate();
        let files =
            partitions.flat_map(|(at, files)| files.iter().map(move |file| (at, file.clone())));
        let mut opened = stream::iter(Vec::from_iter(files))
            .map(|(at, entry)| {
                SpawnedTask::spawn(open(ScannedFile::new(context.clone(), at, entry)))
            })
            .buffered(TASKS_PER_CORE * *CORES);
        let ending = loop {
            match opened.next().await.map(|file| file.map_err(task_failed).flatten()) {
                Some(Ok((groups, generation))) => self.add_file(groups, generation).await,
                ending => break ending.transpose().map(drop),
            }
        };
        self.start_task().await;
        ending
    }

    async fn add_file(&mut self, mut groups: VecDeque<RowGroup>, mut generation: u64) {
        while let Some(file) = groups.front().map(|group| Arc::clone(&group.file)) {
            if mem::replace(&mut generation, generation_of(&file.footer)) != generation {
                let indices = Vec::from_iter(groups.iter().map(|group| group.index));
                let kept = prune_again(&file.file, &file.footer, &indices);
                groups.retain(|group| kept.binary_search(&group.index).is_ok());
            }
            if let Some(group) = groups.pop_front() {
                self.add(group).await;
            }
        }
    }

    async fn add(&mut self, group: RowGroup) {
        let (size, rows_found) = (Size::of(&group), *self.rows_found.borrow());
        self.rows_found.send_replace(rows_found.saturating_add(size.rows));
        if !self.pending.has_room(&group, size, rows_found) {
            self.start_task().await;
        }
        self.pending.push(group, size);
    }

    /// Waits until the reader is near enough.
    async fn start_task(&mut self) {
        let Pending { groups, size } = mem::take(&mut self.pending);
        if groups.is_empty() {
            return;
        }
        let large = u32::from(size.stored_bytes > self.context.small_bytes);
        let permits = [
            Arc::clone(&self.large_fetches).acquire_many_owned(large).await.ok(),
            self.device_memory
                .take(size.device_bytes.min(CHUNKS_AHEAD * self.context.max_bytes))
                .await,
        ];
        let fetch = self.fetches.take(size.stored_bytes.min(FETCHED_BYTES_PER_CORE)).await;
        let permits = (self.host_memory.reserve(size.stored_bytes).await, permits);
        if let Ok(place) = self.tasks.reserve().await {
            let (sender, chunks) = mpsc::channel(CHUNKS_AHEAD - 1);
            let result = SpawnedTask::spawn(task::read(groups, sender).inspect(|_| drop(fetch)));
            place.send(Task { chunks, result, _permits: permits });
        }
    }
}

/// Changes when a dynamic filter in the predicate does.
fn generation_of(footer: &Footer) -> u64 {
    footer.predicate.as_ref().map_or(0, snapshot_generation)
}

/// Returns the row groups that are left, and the generation of the predicate that pruned the others.
async fn open(file: ScannedFile) -> Result<(VecDeque<RowGroup>, u64)> {
    let (start, name) = (Instant::now(), Arc::clone(&file.name));
    let opening = async move {
        let Some(footer) = file.open().await? else { return Ok(Default::default()) };
        let generation = generation_of(&footer);
        let Pruned { metadata, row_groups } = prune(&file, &footer).await?;
        file.context.metrics.open_time.add_elapsed(start);
        let file = Arc::new(OpenFile { file, footer, page_index: OnceCell::new() });
        let group = |(index, ranges)| RowGroup {
            file: Arc::clone(&file),
            metadata: Arc::clone(&metadata),
            index,
            ranges,
        };
        Result::Ok((row_groups.into_iter().map(group).collect(), generation))
    };
    opening
        .await
        .map_err(|error: DataFusionError| error.context(format!("cannot open Parquet file {name}")))
}
