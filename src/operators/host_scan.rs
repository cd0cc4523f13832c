//! A scan of a cached table's rows that are on the host too.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_plan::ExecutionPlan;

/// Few plans use it, and there may be many batches, so its operator is made on demand.
#[derive(Debug)]
pub struct HostScan {
    /// There is at least one.
    pub batches: Arc<[RecordBatch]>,
    pub projection: Option<Vec<usize>>,
    /// It reads so many of the first rows.
    pub rows: usize,
    pub partitions: usize,
    /// Whether the CPU may be done with the table before a kernel starts.
    pub is_tiny: bool,
}

impl HostScan {
    /// Its partitions, end to end, have the rows in their order.
    pub fn to_plan(&self) -> Result<Arc<dyn ExecutionPlan>> {
        let (mut batches, mut used) = (&self.batches[..], 0);
        let mut take = |mut rows: usize| {
            let mut part = Vec::new();
            while rows > 0 {
                let len = rows.min(batches[0].num_rows() - used);
                part.extend((len > 0).then(|| batches[0].slice(used, len)));
                (rows, used) = (rows - len, used + len);
                if used == batches[0].num_rows() {
                    (batches, used) = (&batches[1..], 0);
                }
            }
            part
        };
        let start = |partition| self.rows * partition / self.partitions;
        let parts = Vec::from_iter((0..self.partitions).map(|at| take(start(at + 1) - start(at))));
        let schema = self.batches[0].schema();
        Ok(MemorySourceConfig::try_new_exec(&parts, schema, self.projection.clone())?)
    }
}
