//! Cuts and joins a stream's batches into the lists that make one chunk each.

use std::mem;

use arrow::array::RecordBatch;

use super::text;

/// A row that is longer than this counts for several, which keeps chunks of such rows small.
pub(super) const ORDINARY_ROW_BYTES: usize = 256;
const ORDINARY_VALUE_BYTES: usize = 8;

pub struct Gatherer {
    batches: Vec<RecordBatch>,
    room: usize,
    chunk_rows: usize,
}

/// A guess, from a few of its strings.
pub fn typical_row_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|array| ORDINARY_VALUE_BYTES + text::typical_length(array)).sum()
}

impl Gatherer {
    pub fn new(chunk_rows: usize) -> Self {
        Self { batches: Vec::new(), room: chunk_rows, chunk_rows }
    }

    /// Returns the lists that the batch has filled.
    pub fn push(&mut self, mut batch: RecordBatch) -> Vec<Vec<RecordBatch>> {
        let (weight, mut full) = (1 + typical_row_bytes(&batch) / ORDINARY_ROW_BYTES, Vec::new());
        while batch.num_rows() > 0 {
            let taken = self.room.div_ceil(weight).min(batch.num_rows());
            self.batches.push(batch.slice(0, taken));
            batch = batch.slice(taken, batch.num_rows() - taken);
            self.room = self.room.saturating_sub(taken * weight);
            if self.room == 0 {
                full.extend(self.rest());
            }
        }
        full
    }

    pub fn rest(&mut self) -> Option<Vec<RecordBatch>> {
        self.room = self.chunk_rows;
        Some(mem::take(&mut self.batches)).filter(|batches| !batches.is_empty())
    }
}
