//! Drains all partitions of a CPU plan at once, and uploads their batches on every core.

use std::mem;
use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use datafusion::common::runtime::JoinSet;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::TryStreamExt;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinError;

use crate::Gpu;
use crate::column::{Chunk, Type};

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));

/// Chunks being made or waiting on the device, for each core: one of each keeps it busy.
const CHUNKS_PER_CORE: usize = 2;

pub struct Input {
    plan: Arc<dyn ExecutionPlan>,
    types: Arc<[Type]>,
    running: Option<Running>,
}

/// Dropping this stops the partitions.
struct Running {
    chunks: mpsc::Receiver<crate::Result<Chunk>>,
    partitions: JoinSet<Result<()>>,
}

impl Input {
    pub fn new(plan: Arc<dyn ExecutionPlan>, types: Vec<Type>) -> Self {
        Self { plan, types: types.into(), running: None }
    }

    /// Starts the plan on the first call. `None` only once every partition has ended well.
    pub async fn next(&mut self, gpu: &Gpu, context: &Arc<TaskContext>) -> Result<Option<Chunk>> {
        let running = self.running.take().unwrap_or_else(|| self.start(gpu, context));
        let Running { chunks, partitions } = self.running.insert(running);
        loop {
            tokio::select! {
                biased;
                Some(ended) = partitions.join_next() => ended.map_err(task_failed)??,
                Some(chunk) = chunks.recv() => return Ok(Some(chunk?)),
                else => return Ok(None),
            }
        }
    }

    fn start(&self, gpu: &Gpu, context: &Arc<TaskContext>) -> Running {
        let (sender, chunks) = mpsc::channel(CHUNKS_PER_CORE * *CORES);
        let cores = Arc::new(Semaphore::new(*CORES));
        let mut partitions = JoinSet::new();
        for partition in 0..self.plan.output_partitioning().partition_count() {
            let uploader = Uploader {
                gpu: gpu.clone(),
                types: Arc::clone(&self.types),
                sender: sender.clone(),
                cores: Arc::clone(&cores),
                uploads: JoinSet::new(),
            };
            partitions.spawn(uploader.drain(
                Arc::clone(&self.plan),
                partition,
                Arc::clone(context),
            ));
        }
        Running { chunks, partitions }
    }
}

pub fn task_failed(error: JoinError) -> DataFusionError {
    DataFusionError::ExecutionJoin(Box::new(error))
}

/// Gathers one partition's batches into chunks.
struct Uploader {
    gpu: Gpu,
    types: Arc<[Type]>,
    sender: mpsc::Sender<crate::Result<Chunk>>,
    cores: Arc<Semaphore>,
    uploads: JoinSet<()>,
}

impl Uploader {
    async fn drain(
        mut self,
        plan: Arc<dyn ExecutionPlan>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<()> {
        let chunk_rows = self.gpu.shape().chunk_rows;
        let mut stream = plan.execute(partition, context)?;
        let (mut batches, mut rows) = (Vec::new(), 0);
        while let Some(mut batch) = stream.try_next().await? {
            while rows + batch.num_rows() >= chunk_rows {
                let taken = chunk_rows - mem::take(&mut rows);
                batches.push(batch.slice(0, taken));
                batch = batch.slice(taken, batch.num_rows() - taken);
                self.upload(mem::take(&mut batches)).await?;
            }
            if batch.num_rows() > 0 {
                rows += batch.num_rows();
                batches.push(batch);
            }
        }
        if rows > 0 {
            self.upload(batches).await?;
        }
        while let Some(ended) = self.uploads.join_next().await {
            ended.map_err(task_failed)?;
        }
        Ok(())
    }

    /// Waits for room and a core, but not for the upload: one partition can keep all cores busy.
    async fn upload(&mut self, batches: Vec<RecordBatch>) -> Result<()> {
        let stopped = || DataFusionError::Execution("the GPU operator has stopped".into());
        let place = self.sender.clone().reserve_owned().await.map_err(|_| stopped())?;
        let core = Arc::clone(&self.cores).acquire_owned().await.map_err(|_| stopped())?;
        let (gpu, types) = (self.gpu.clone(), Arc::clone(&self.types));
        self.uploads.spawn_blocking(move || {
            place.send(Chunk::upload(&gpu, &types, &batches));
            drop(core);
        });
        while let Some(ended) = self.uploads.try_join_next() {
            ended.map_err(task_failed)?;
        }
        Ok(())
    }
}
