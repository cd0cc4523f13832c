//! Splits and coalesces a stream's batches into the lists that make one chunk each.

use std::mem;

use arrow::array::{ArrayRef, RecordBatch};

use crate::column::size::{ORDINARY_ROW_BYTES, chunk_bytes, sampled_length, total_length};

const ORDINARY_VALUE_BYTES: usize = 8;

#[derive(Default)]
pub struct ChunkBatches {
    pub batches: Vec<RecordBatch>,
    /// An estimate, with a copy of each string for each row.
    pub bytes: usize,
}

pub struct ChunkCoalescer {
    open: ChunkBatches,
    /// In ordinary rows.
    remaining: usize,
    chunk_rows: usize,
    length: fn(&ArrayRef) -> usize,
}

impl ChunkCoalescer {
    pub fn new(chunk_rows: usize) -> Self {
        Self {
            open: ChunkBatches::default(),
            remaining: chunk_rows,
            chunk_rows,
            length: total_length,
        }
    }

    /// Faster, but its chunks may be far too large. `PrefetchedChunk::split` copes with those.
    pub fn sampling(chunk_rows: usize) -> Self {
        Self { length: sampled_length, ..Self::new(chunk_rows) }
    }

    pub fn push(&mut self, mut batch: RecordBatch) -> Vec<ChunkBatches> {
        let (rows, columns) = (batch.num_rows(), batch.columns().iter());
        let bytes: usize =
            columns.map(|array| rows * ORDINARY_VALUE_BYTES + (self.length)(array)).sum();
        // The long strings may all be in a few rows.
        if rows > 1 && bytes > chunk_bytes(self.chunk_rows) {
            let halves = [batch.slice(0, rows / 2), batch.slice(rows / 2, rows - rows / 2)];
            return halves.into_iter().flat_map(|half| self.push(half)).collect();
        }
        let row_bytes = bytes / rows.max(1);
        let (weight, mut full) = (1 + row_bytes / ORDINARY_ROW_BYTES, Vec::new());
        while batch.num_rows() > 0 {
            let taken = self.remaining.div_ceil(weight).min(batch.num_rows());
            self.open.batches.push(batch.slice(0, taken));
            self.open.bytes += taken * row_bytes;
            batch = batch.slice(taken, batch.num_rows() - taken);
            self.remaining = self.remaining.saturating_sub(taken * weight);
            if self.remaining == 0 {
                full.extend(self.flush());
            }
        }
        full
    }

    pub fn flush(&mut self) -> Option<ChunkBatches> {
        self.remaining = self.chunk_rows;
        Some(mem::take(&mut self.open)).filter(|rest| !rest.batches.is_empty())
    }
}
