//! The rows that a sink stores: how they grow within the budget, and how they leave for the host.

use std::ops::Range;
use std::time::Instant;

use datafusion::error::Result;

use crate::codegen::SinkCode;
use crate::codegen::args::SinkArgs;
use crate::column::{
    HostRows, MOVE_TEXT_SOURCE, RowStore, Type, download, download_packed, download_pinned,
};
use crate::device::{Buffer, Stream};
use crate::error;
use crate::ir::{Pipeline, PipelineStage};
use crate::runtime::host::ExecutionContext;
use crate::runtime::launcher::{Launcher, SinkLaunch, Work, plain_grid};
use crate::runtime::partition::Partitioner;
use crate::runtime::run::Relation;

/// A buffer's growth, or a partition's groups, take no more than the working memory over this.
pub const BUFFERS_PER_SPILL_BATCH: usize = 4;
/// Fewer rows than a chunk's over this are not worth pinned memory, or a job of their own.
const SMALL_SPILLS_PER_CHUNK: usize = 8;

/// Code that stores the pipeline's columns. If it `may_place` them, and each source row gives one
/// row, that goes straight to its own place and the order is kept.
pub fn append_code(pipeline: &Pipeline, may_place: bool) -> SinkCode<'static> {
    if may_place && pipeline.is_row_for_row() { SinkCode::PlaceRows } else { SinkCode::AppendRows }
}

pub fn text_source(stage: &PipelineStage) -> Option<String> {
    stage.types().contains(&Type::Text).then(|| MOVE_TEXT_SOURCE.into())
}

pub struct RowBuffer {
    pub stream: Stream,
    pub store: RowStore,
    /// What the rows' strings have been copied to.
    heaps: Vec<Buffer>,
    /// What its sink keeps elsewhere for each row of capacity.
    extra_row_bytes: usize,
    rows_cleared: usize,
}

impl RowBuffer {
    pub fn new(stream: &Stream, types: &[Type], extra_row_bytes: usize) -> Result<Self> {
        let (stream, store) = (stream.clone(), RowStore::new(stream, types)?);
        Ok(Self { stream, store, heaps: Vec::new(), extra_row_bytes, rows_cleared: 0 })
    }

    pub fn len(&self) -> usize {
        self.store.len()
    }

    /// With those that have gone to the host.
    pub fn rows_taken(&self) -> usize {
        self.rows_cleared + self.len()
    }

    /// Never 0, since even rows with no columns are counted against a capacity.
    pub fn row_bytes(&self) -> usize {
        (self.store.row_bytes() + self.extra_row_bytes).max(1)
    }

    pub fn heap_bytes(&self) -> usize {
        self.heaps.iter().map(Buffer::len).sum()
    }

    /// The most rows that it makes room for at once.
    pub fn buffer_rows(&self) -> usize {
        let rows = self.stream.working_memory() / BUFFERS_PER_SPILL_BATCH / self.row_bytes();
        rows.clamp(1, self.stream.gpu().properties().buffer_rows)
    }

    /// What it would allocate to have room for `more` rows.
    pub fn growth_bytes(&self, more: usize) -> usize {
        match self.store.capacity_for(more) {
            Some(capacity) if capacity == self.store.capacity() => 0,
            Some(capacity) => capacity * self.row_bytes(),
            None => usize::MAX,
        }
    }

    /// Makes room for `wanted` more rows. Short of memory, it does so only if it has no room for
    /// the `needed` ones, and then takes no more.
    pub fn make_room(&mut self, wanted: usize, needed: usize) -> Result<()> {
        match self.growth_bytes(wanted) {
            0 => {}
            growth if growth < self.stream.gpu().budget().unreserved() => {
                self.store.reserve(wanted)?
            }
            _ if self.len() + needed > self.store.capacity() => {
                self.store.set_capacity(self.len() + wanted)?
            }
            _ => {}
        }
        Ok(())
    }

    /// For a launch that starts no row once there are `limit`.
    pub fn args(&self, limit: usize) -> SinkArgs {
        let (columns, len, limit) = (self.store.targets(), self.len() as u64, limit as u64);
        SinkArgs { columns, len, limit, ..SinkArgs::default() }
    }

    /// Launches a kernel with [`append_code`] once, and returns the work that it suspended.
    ///
    /// # Safety
    /// The kernel stores columns of these types, and the work's rows exist in its source.
    pub unsafe fn append(&mut self, launcher: &mut Launcher, work: Work) -> Result<Option<Work>> {
        let max = if launcher.kernel.places_rows { usize::MAX } else { self.buffer_rows() };
        self.make_room(work.len().min(max), work.len().min(max))?;
        let args = self.args(self.store.capacity());
        let target = SinkLaunch::new(args, plain_grid(&self.stream, work.len()));
        // SAFETY: the caller's promise. The kernel wrote every row that it numbered below the limit.
        unsafe {
            let launched = launcher.launch(target, work)?;
            self.store.set_len(launched.len.min(self.store.capacity()));
            Ok(launched.rest)
        }
    }

    /// Copies those of the strings from row `first` on that lie at these addresses.
    pub fn copy_strings(&mut self, first: usize, addresses: &Range<u64>) -> Result<()> {
        if !addresses.is_empty() {
            let heap = self.store.move_text(first..self.len(), addresses.clone())?;
            self.heaps.extend((heap.len() > 0).then_some(heap));
        }
        Ok(())
    }

    pub fn download(
        &mut self,
        context: &ExecutionContext,
        method: fn(&mut RowStore, Range<usize>) -> error::Result<HostRows>,
        rows: Range<usize>,
    ) -> Result<HostRows> {
        let start = Instant::now();
        downloaded(context, method(&mut self.store, rows)?, start)
    }

    pub fn download_packed(
        &self,
        context: &ExecutionContext,
        rows: Range<usize>,
    ) -> Result<Option<HostRows>> {
        let start = Instant::now();
        download_packed(&self.store, rows)?.map(|rows| downloaded(context, rows, start)).transpose()
    }

    /// Copies these rows to a partitioner, at most a chunk at a time, since a record batch there
    /// must fit on the device.
    pub fn spill(
        &mut self,
        context: &ExecutionContext,
        rows: Range<usize>,
        partitioner: &mut Partitioner,
    ) -> Result<()> {
        if rows.is_empty() {
            Ok(())
        } else if rows.len() > 1 && self.store.exceeds_a_chunk(&rows)? {
            let middle = rows.start.midpoint(rows.end);
            self.spill(context, rows.start..middle, partitioner)?;
            self.spill(context, middle..rows.end, partitioner)
        } else if rows.len() * SMALL_SPILLS_PER_CHUNK >= context.gpu.properties().chunk_rows {
            partitioner.push_many(self.download(context, download_pinned, rows)?)
        } else {
            partitioner.push(self.download(context, download, rows)?.to_physical_batch()?)
        }
    }

    /// Call once its rows have gone to the host. If it was full it grows, to make launches fewer.
    pub fn clear_for_more(&mut self) -> Result<()> {
        let was_full = self.len() > 0 && self.len() == self.store.capacity();
        self.rows_cleared += self.len();
        self.store.clear();
        let chunk = self.stream.gpu().properties().chunk_rows.min(self.buffer_rows());
        Ok(self.store.reserve(if was_full { chunk } else { 0 })?)
    }

    pub fn release(&mut self) -> Result<()> {
        self.heaps.clear();
        self.store.clear();
        Ok(self.store.set_capacity(0)?)
    }

    /// Gives back its spare capacity first, if memory is short.
    pub fn into_relation(mut self) -> Result<Relation> {
        let spare_bytes = (self.store.capacity() - self.len()) * self.store.row_bytes();
        if spare_bytes > self.stream.gpu().budget().unreserved() {
            self.store.set_capacity(self.len())?;
        }
        let (len, columns) = (self.len(), self.store.stored()?);
        Ok(Relation {
            len,
            columns,
            rows: Some(self.store),
            heaps: self.heaps,
            ..Relation::default()
        })
    }
}

fn downloaded(context: &ExecutionContext, rows: HostRows, start: Instant) -> Result<HostRows> {
    context.metrics.record_download(rows.bytes(), start.elapsed());
    context.check_cancelled()?;
    Ok(rows)
}
