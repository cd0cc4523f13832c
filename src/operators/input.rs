//! Drains all partitions of a CPU plan at once, as chunks on the device.

use std::mem;
use std::sync::Arc;

use datafusion::common::runtime::JoinSet;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::TryStreamExt;
use tokio::sync::mpsc;
use tokio::task::JoinError;

use super::uploader::Uploader;
use crate::Gpu;
use crate::column::{Chunk, Type};

pub struct Input {
    plan: Arc<dyn ExecutionPlan>,
    types: Vec<Type>,
    running: Option<Running>,
}

/// Dropping this stops the partitions.
struct Running {
    chunks: mpsc::Receiver<crate::Result<Chunk>>,
    partitions: JoinSet<Result<()>>,
}

impl Input {
    pub fn new(plan: Arc<dyn ExecutionPlan>, types: Vec<Type>) -> Self {
        Self { plan, types, running: None }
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
        let (uploader, chunks) = Uploader::new(gpu.clone(), self.types.clone());
        let mut partitions = JoinSet::new();
        for partition in 0..self.plan.output_partitioning().partition_count() {
            let (plan, context) = (Arc::clone(&self.plan), Arc::clone(context));
            let (uploader, chunk_rows) = (Arc::clone(&uploader), gpu.shape().chunk_rows);
            partitions.spawn(async move {
                drain(plan.execute(partition, context)?, chunk_rows, uploader).await
            });
        }
        Running { chunks, partitions }
    }
}

fn task_failed(error: JoinError) -> DataFusionError {
    DataFusionError::ExecutionJoin(Box::new(error))
}

/// Gathers one partition's batches into chunks.
async fn drain(
    mut stream: SendableRecordBatchStream,
    chunk_rows: usize,
    uploader: Arc<Uploader>,
) -> Result<()> {
    let mut workers = JoinSet::new();
    let (mut batches, mut room) = (Vec::new(), chunk_rows);
    while let Some(mut batch) = stream.try_next().await? {
        let weight = Chunk::row_weight(&batch);
        while batch.num_rows() > 0 {
            let taken = room.div_ceil(weight).min(batch.num_rows());
            batches.push(batch.slice(0, taken));
            batch = batch.slice(taken, batch.num_rows() - taken);
            room = room.saturating_sub(taken * weight);
            if room == 0 {
                uploader
                    .submit(mem::take(&mut batches), &mut workers)
                    .await
                    .map_err(task_failed)?;
                room = chunk_rows;
            }
        }
    }
    if !batches.is_empty() {
        uploader.submit(batches, &mut workers).await.map_err(task_failed)?;
    }
    while let Some(ended) = workers.join_next().await {
        ended.map_err(task_failed)?;
    }
    Ok(())
}
