//! The columns of a row group that the CPU decodes.

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;

use super::row_group::RowGroup;
use crate::column::total_length;

pub struct CpuColumns<'a> {
    group: &'a RowGroup,
    columns: &'a [usize],
    batches: SendableRecordBatchStream,
    left_over: Option<RecordBatch>,
}

impl<'a> CpuColumns<'a> {
    pub fn new(group: &'a RowGroup, columns: &'a [usize]) -> Result<Self> {
        let projection = group.file.file.context.scan.projection.as_ref();
        let batches = group.scan_on_cpu(columns.iter().map(|&at| projection[at].clone()))?;
        Ok(Self { group, columns, batches, left_over: None })
    }

    /// The next rows, and the bytes of their strings: at least one row, and else within the limits.
    pub async fn take(
        &mut self,
        max_rows: usize,
        max_bytes: usize,
    ) -> Result<(RecordBatch, usize)> {
        let (group, columns) = (self.group, self.columns);
        let batch = match self.left_over.take() {
            Some(batch) => Ok(Some(batch)),
            None => self.batches.try_next().await,
        };
        let batch = batch.map_err(|error| error.context(group.describe(columns)))?;
        let batch = batch.ok_or_else(|| group.cannot_read(columns, "it has too few rows"))?;
        let bytes = |rows| batch.slice(0, rows).columns().iter().map(total_length).sum::<usize>();
        let mut rows = max_rows.min(batch.num_rows());
        while rows > 1 && bytes(rows) > max_bytes {
            rows /= 2;
        }
        let rest = batch.slice(rows, batch.num_rows() - rows);
        self.left_over = Some(rest).filter(|rest| rest.num_rows() > 0);
        Ok((batch.slice(0, rows), bytes(rows)))
    }
}
