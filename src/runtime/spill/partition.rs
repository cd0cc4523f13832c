//! Spilled rows that belong together, and their way back to the device.

use std::collections::VecDeque;
use std::iter;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use rayon::prelude::*;

use crate::column::{ChunkCoalescer, PrefetchedChunk, total_length};
use crate::device::{CORES, THREAD_POOL};
use crate::runtime::host::{Batches, SpillStore};
use crate::runtime::supply::SourceState;
use crate::{Error, Gpu};

pub struct SpillPartition<E> {
    store: Box<dyn SpillStore<E>>,
    /// Of each batch.
    pub sizes: Vec<Size>,
    /// How many times these rows have been cut by their hash.
    pub level: u32,
    /// Whether its last column has any value.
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

impl<E> SpillPartition<E> {
    pub fn new(store: Box<dyn SpillStore<E>>, level: u32) -> Self {
        Self { store, sizes: Vec::new(), level, has_key: false }
    }

    /// `batch` is no slice of a larger one.
    pub fn push(&mut self, batch: RecordBatch) -> Result<(), E> {
        let rows = batch.num_rows();
        if rows == 0 {
            return Ok(());
        }
        self.sizes.push(Size { rows, text_bytes: batch.columns().iter().map(total_length).sum() });
        self.has_key |= batch.columns().last().is_some_and(|key| key.null_count() < rows);
        self.store.push(batch)
    }

    pub fn rows(&self) -> usize {
        self.sizes.iter().map(|size| size.rows).sum()
    }

    pub fn bytes(&self, row_bytes: usize) -> usize {
        self.sizes.iter().map(|size| size.bytes(row_bytes)).sum()
    }

    pub fn close(&mut self) -> Result<(), E> {
        self.store.close()
    }

    pub fn batches(&self) -> Result<Batches<E>, E> {
        self.store.read()
    }
}

/// Of the batches' first columns, which have these types.
pub fn supply<'a, E: From<Error> + 'a>(
    gpu: &Gpu,
    types: &'a [DataType],
    batches: Batches<E>,
) -> SourceState<'a, E> {
    SourceState::chunks(
        uploads(gpu.clone(), types, batches, Vec::new()).map(|upload| Ok(upload?.1)),
    )
}

/// Each chunk with the batches that it was made of. All cores make one at a time. No chunk has
/// batches of two blocks, if these are given by their numbers of batches.
pub fn uploads<E: From<Error>>(
    gpu: Gpu,
    types: &[DataType],
    batches: Batches<E>,
    blocks: Vec<usize>,
) -> impl Iterator<Item = Result<(Vec<RecordBatch>, PrefetchedChunk), E>> {
    let ends_block = blocks.into_iter().flat_map(|count| (1..=count).map(move |at| at == count));
    let mut batches = batches.zip(ends_block.chain(iter::repeat(false)));
    let (mut coalescer, mut ready) =
        (ChunkCoalescer::new(gpu.properties().chunk_rows), VecDeque::new());
    let mut next = move || -> Result<_, E> {
        if ready.is_empty() {
            let mut lists = Vec::new();
            while lists.len() < *CORES {
                let Some((batch, ends_block)) = batches.next() else {
                    lists.extend(coalescer.flush());
                    break;
                };
                lists.extend(coalescer.push(batch?));
                lists.extend(ends_block.then(|| coalescer.flush()).flatten());
            }
            let chunks =
                lists.par_iter().map(|list| PrefetchedChunk::new(&gpu, types, &list.batches));
            let chunks = THREAD_POOL.install(|| chunks.collect::<Result<Vec<_>, Error>>())?;
            ready.extend(lists.into_iter().map(|list| list.batches).zip(chunks));
        }
        Ok(ready.pop_front())
    };
    iter::from_fn(move || next().transpose())
}
