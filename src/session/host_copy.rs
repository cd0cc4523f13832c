//! The rows of a cached table on the host: a copy of a tiny one, or its source's if those are in memory.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use futures::TryStreamExt;

use super::load::{Batches, Snapshot};
use crate::operators::HostScan;
use crate::planner::cached_scan;

const MAX_TINY_ROWS: usize = 1 << 15;
const MAX_TINY_BYTES: usize = 8 << 20;

pub struct HostCopy {
    batches: Batches,
    is_tiny: bool,
}

impl HostCopy {
    pub async fn of(
        snapshot: &Snapshot,
        source: Option<Batches>,
        task: Arc<TaskContext>,
    ) -> Result<Option<Self>> {
        let copy = download_if_tiny(snapshot, task).await?.map(|batch| [batch].into());
        let is_tiny = copy.is_some();
        Ok(copy.or(source).map(|batches| Self { batches, is_tiny }))
    }

    pub fn scan(
        &self,
        projection: Option<&Vec<usize>>,
        rows: usize,
        partitions: usize,
    ) -> HostScan {
        let (batches, projection) = (Arc::clone(&self.batches), projection.cloned());
        HostScan { batches, projection, rows, partitions, is_tiny: self.is_tiny }
    }
}

async fn download_if_tiny(
    Snapshot { gpu, schema, rows, columns }: &Snapshot,
    task: Arc<TaskContext>,
) -> Result<Option<RecordBatch>> {
    let device_bytes: usize = columns.iter().map(|column| column.device_bytes()).sum();
    if *rows > MAX_TINY_ROWS || device_bytes > MAX_TINY_BYTES {
        return Ok(None);
    }
    let scan = cached_scan(gpu, Arc::clone(schema), columns, *rows, 1, None);
    let (mut stream, mut batches, mut bytes) = (scan.execute(0, task)?, Vec::new(), 0);
    while let Some(batch) = stream.try_next().await? {
        bytes += batch.get_array_memory_size();
        if bytes > MAX_TINY_BYTES {
            return Ok(None);
        }
        batches.push(batch);
    }
    // Batches' dictionaries may together outgrow their keys.
    Ok(concat_batches(schema, &batches).ok())
}
