//! A tiny cached table is kept on the host too, since the CPU may be done with it before a kernel starts.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::Result;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::TaskContext;
use futures::TryStreamExt;

use super::load::Snapshot;
use crate::operators::PlanRef;
use crate::planner::cached_scan;

const MAX_ROWS: usize = 1 << 15;
const MAX_BYTES: usize = 8 << 20;

pub struct HostCopy(RecordBatch);

impl HostCopy {
    /// `None` if the table is too large.
    pub async fn of(snapshot: &Snapshot, task: Arc<TaskContext>) -> Result<Option<Self>> {
        let Snapshot { gpu, schema, rows, columns } = snapshot;
        let device_bytes: usize = columns.iter().map(|column| column.device_bytes()).sum();
        if *rows > MAX_ROWS || device_bytes > MAX_BYTES {
            return Ok(None);
        }
        let scan = cached_scan(gpu, Arc::clone(schema), columns, *rows, 1, None);
        let (mut stream, mut batches, mut bytes) = (scan.execute(0, task)?, Vec::new(), 0);
        while let Some(batch) = stream.try_next().await? {
            bytes += batch.get_array_memory_size();
            if bytes > MAX_BYTES {
                return Ok(None);
            }
            batches.push(batch);
        }
        // Batches' dictionaries may together outgrow their keys.
        Ok(concat_batches(schema, &batches).ok().map(Self))
    }

    /// Of its first `rows`, in order.
    pub fn scan(
        &self,
        projection: Option<&Vec<usize>>,
        rows: usize,
        partitions: usize,
    ) -> Result<PlanRef> {
        let start = |partition| rows * partition / partitions;
        let part = |at| vec![self.0.slice(start(at), start(at + 1) - start(at))];
        let parts = Vec::from_iter((0..partitions).map(part));
        Ok(MemorySourceConfig::try_new_exec(&parts, self.0.schema(), projection.cloned())?)
    }
}
