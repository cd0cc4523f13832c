//! Spilled rows that belong together, and their way back to the device.

use std::collections::VecDeque;
use std::iter;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use rayon::prelude::*;

use crate::column::{ChunkBatches, ChunkCoalescer, PrefetchedChunk, total_length};
use crate::device::{CORES, Gpu, THREAD_POOL};
use crate::ir::Expr;
use crate::runtime::host::{BatchFile, SpillStorage};

pub struct SpillPartition {
    storage: Arc<SpillStorage>,
    in_memory: Vec<(RecordBatch, MemoryReservation)>,
    /// Has all the batches from the first that found no room.
    file: Option<BatchFile>,
    /// Of each record batch.
    pub sizes: Vec<Size>,
    /// How many times these rows have been partitioned by their hash.
    pub level: u32,
    pub has_key: bool,
}

#[derive(Clone, Copy)]
pub struct Size {
    pub rows: usize,
    text_bytes: usize,
}

impl Size {
    pub fn bytes(self, row_bytes: usize) -> usize {
        self.rows * row_bytes + self.text_bytes
    }
}

pub struct Upload {
    pub chunk: PrefetchedChunk,
    pub batches: Vec<RecordBatch>,
}

impl SpillPartition {
    pub fn new(storage: Arc<SpillStorage>, level: u32) -> Self {
        let (in_memory, file, sizes, has_key) = Default::default();
        Self { storage, in_memory, file, sizes, level, has_key }
    }

    /// `batch` must not be a slice of a larger one, all of which it would keep.
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let rows = batch.num_rows();
        if rows == 0 {
            return Ok(());
        }
        self.sizes.push(Size { rows, text_bytes: batch.columns().iter().map(total_length).sum() });
        self.has_key |= batch.columns().last().is_some_and(|key| key.null_count() < rows);
        if let Some(file) = &mut self.file {
            return file.append(&batch);
        }
        match self.storage.memory.try_reserve(batch.get_array_memory_size()) {
            Some(reservation) => self.in_memory.push((batch, reservation)),
            None => self.file.insert(self.storage.create_file(batch.schema())?).append(&batch)?,
        }
        Ok(())
    }

    pub fn rows(&self) -> usize {
        self.sizes.iter().map(|size| size.rows).sum()
    }

    pub fn bytes(&self, row_bytes: usize) -> usize {
        self.sizes.iter().map(|size| size.bytes(row_bytes)).sum()
    }

    /// Call after the last batch, and before any reading.
    pub fn close(&mut self) -> Result<()> {
        self.file.as_mut().map_or(Ok(()), BatchFile::close)
    }

    /// The same batches in the same order, on every call.
    pub fn read(&self) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let in_memory = Vec::from_iter(self.in_memory.iter().map(|(batch, _)| Ok(batch.clone())));
        let on_disk = self.file.as_ref().map(BatchFile::read).transpose()?;
        Ok(in_memory.into_iter().chain(on_disk.into_iter().flatten()))
    }

    /// Uploads its first columns, which have the types of `columns`, a chunk on each core at a
    /// time. A chunk ends after each of the `runs`, which count consecutive record batches.
    pub fn upload(
        &self,
        gpu: &Gpu,
        columns: &[Expr],
        runs: Vec<usize>,
    ) -> Result<impl Iterator<Item = Result<Upload>> + use<>> {
        let types = Vec::from_iter(columns.iter().map(|column| column.ty.data_type()));
        let ends_run = runs.into_iter().flat_map(|count| (1..=count).map(move |at| at == count));
        let mut batches = self.read()?.zip(ends_run.chain(iter::repeat(false)));
        let (gpu, mut ready) = (gpu.clone(), VecDeque::new());
        let mut coalescer = ChunkCoalescer::new(gpu.properties().chunk_rows);
        let mut next = move || -> Result<_> {
            if ready.is_empty() {
                let mut lists = Vec::new();
                while lists.len() < *CORES {
                    let Some((batch, ends_run)) = batches.next() else {
                        lists.extend(coalescer.flush());
                        break;
                    };
                    lists.extend(coalescer.push(batch?));
                    lists.extend(ends_run.then(|| coalescer.flush()).flatten());
                }
                let uploads = lists.into_par_iter().map(|ChunkBatches { batches, .. }| {
                    Ok(Upload { chunk: PrefetchedChunk::new(&gpu, &types, &batches)?, batches })
                });
                ready = THREAD_POOL.install(|| uploads.collect::<Result<_>>())?;
            }
            Ok(ready.pop_front())
        };
        Ok(iter::from_fn(move || next().transpose()))
    }
}
