//! A task makes chunks of consecutive row groups: one of several small ones, or several of a large one.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use bytes::Bytes;
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use tokio::sync::mpsc;

use super::context::ScanContext;
use super::cpu_columns::CpuColumns;
use super::fetch::{Fetched, Pages};
use super::row_filter;
use super::row_group::{CPU_VALUE_BYTES, RowGroup};
use crate::column::PrefetchedChunk;
use crate::parquet::{BatchBuilder, ColumnRows};
use crate::runtime::host::join_error::task_failed;

/// The rows of one chunk.
#[derive(Default)]
struct Rows {
    count: usize,
    pages: Vec<(Pages, Vec<Range<usize>>)>,
    /// Of the columns that the CPU decodes.
    batches: Vec<RecordBatch>,
    string_bytes: usize,
}

struct ChunkWriter {
    context: Arc<ScanContext>,
    /// The columns that the CPU decodes.
    on_cpu: Vec<usize>,
    chunk_rows: usize,
    pinned: Vec<Bytes>,
    rows: Rows,
    chunks: mpsc::Sender<PrefetchedChunk>,
}

/// The row groups' columns have the same formats. The rows from before an error are sent, since
/// they may satisfy a `LIMIT`.
pub async fn read(mut groups: Vec<RowGroup>, chunks: mpsc::Sender<PrefetchedChunk>) -> Result<()> {
    for group in &mut groups {
        row_filter::apply(group).await;
    }
    groups.retain(|group| !group.ranges.is_empty());
    let Some(first) = groups.first() else { return Ok(()) };
    let (context, start) = (Arc::clone(&first.file.file.context), Instant::now());
    let mut fetched = Fetched::default();
    let fetching = fetched.fetch(&groups).await;
    context.metrics.fetch_time.add_elapsed(start);

    let Fetched { pages, pinned } = fetched;
    let fetched = Vec::from_iter(groups.iter().zip(pages));
    let mut writer = ChunkWriter::new(context, &fetched, pinned, chunks);
    let mut writing = Ok(());
    for (group, pages) in fetched {
        writing = writer.write(group, pages).await;
        if writing.is_err() {
            break;
        }
    }
    writer.flush().await.and(writing).and(fetching)
}

impl ChunkWriter {
    fn new(
        context: Arc<ScanContext>,
        groups: &[(&RowGroup, Pages)],
        pinned: Vec<Bytes>,
        chunks: mpsc::Sender<PrefetchedChunk>,
    ) -> Self {
        let (on_cpu, on_gpu): (Vec<_>, Vec<_>) = (0..context.scan.schema.fields().len())
            .partition(|&column| groups.iter().any(|(_, pages)| pages[column].is_none()));
        context.metrics.column_chunks_on_cpu.add(on_cpu.len() * groups.len());
        context.metrics.column_chunks_on_gpu.add(on_gpu.len() * groups.len());
        let (mut rows, mut bytes) = (0, 0);
        for (group, pages) in groups {
            let pages = on_gpu.iter().flat_map(|&column| &pages[column]);
            bytes += pages.map(|pages| pages.device_bytes(group.rows())).sum::<usize>();
            rows += group.rows();
        }
        let count = (rows.div_ceil(context.max_rows).max(bytes.div_ceil(context.max_bytes)))
            .max(rows.saturating_mul(on_cpu.len() * CPU_VALUE_BYTES).div_ceil(context.small_bytes));
        let chunk_rows = rows.div_ceil(count.max(1));
        Self { context, on_cpu, chunk_rows, pinned, rows: Rows::default(), chunks }
    }

    async fn write(&mut self, group: &RowGroup, pages: Pages) -> Result<()> {
        let (on_cpu, max_bytes) = (self.on_cpu.clone(), self.context.small_bytes);
        let mut cpu = (!on_cpu.is_empty()).then(|| CpuColumns::new(group, &on_cpu)).transpose()?;
        let (mut rest, mut left) = (group.ranges.clone(), group.rows());
        while left > 0 {
            let mut count = left.min(self.chunk_rows - self.rows.count);
            if let Some(cpu) = &mut cpu {
                let start = Instant::now();
                let (batch, string_bytes) = cpu.take(count, max_bytes).await?;
                self.context.metrics.cpu_decode_time.add_elapsed(start);
                count = batch.num_rows();
                self.rows.batches.push(batch);
                self.rows.string_bytes += string_bytes;
            }
            self.rows.add(&pages, split_off_rows(&mut rest, count));
            left -= count;
            if self.rows.count == self.chunk_rows || self.rows.string_bytes >= max_bytes {
                self.flush().await?;
            }
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        let (context, on_cpu) = (Arc::clone(&self.context), self.on_cpu.clone());
        if let rows @ Rows { count: 1.., .. } = mem::take(&mut self.rows) {
            let pinned = self.pinned.clone();
            let job = SpawnedTask::spawn_blocking(move || decode(&context, rows, &on_cpu, pinned));
            self.chunks.send(job.await.map_err(task_failed)??).await.ok();
        }
        Ok(())
    }
}

impl Rows {
    fn add(&mut self, pages: &Pages, ranges: Vec<Range<usize>>) {
        if !self.pages.last().is_some_and(|(last, _)| Arc::ptr_eq(last, pages)) {
            self.pages.push((Arc::clone(pages), Vec::new()));
        }
        let (_, own) = self.pages.last_mut().expect("there is one now");
        for range in ranges {
            self.count += range.len();
            match own.last_mut() {
                Some(last) if last.end == range.start => last.end = range.end,
                _ => own.push(range),
            }
        }
    }
}

/// Removes up to `count` rows from the start of `ranges`.
fn split_off_rows(ranges: &mut Vec<Range<usize>>, mut count: usize) -> Vec<Range<usize>> {
    let mut taken = Vec::new();
    ranges.retain_mut(|range| {
        let end = range.start + count.min(range.len());
        taken.extend((end > range.start).then_some(range.start..end));
        (count, range.start) = (count - (end - range.start), end);
        end < range.end
    });
    taken
}

fn decode(
    context: &ScanContext,
    rows: Rows,
    on_cpu: &[usize],
    pinned: Vec<Bytes>,
) -> Result<PrefetchedChunk> {
    let ScanContext { scan, gpu, metrics, .. } = context;
    let (timer, schema) = (metrics.stage_time.timer(), &scan.schema);
    let decoded =
        Vec::from_iter(on_cpu.iter().map(|&at| (at, schema.field(at).data_type().clone())));
    let columns = schema.fields().len();
    let mut builder = BatchBuilder::new(gpu, rows.count, columns, &decoded, &rows.batches, pinned)?;
    for column in (0..columns).filter(|column| !on_cpu.contains(column)) {
        let parts = rows.pages.iter().filter_map(|(pages, ranges)| -> Option<ColumnRows> {
            Some((pages[column].as_ref()?, ranges))
        });
        builder.add_column(column, &Vec::from_iter(parts))?;
    }
    let mut batch = builder.finish(context.host_zstd_bytes)?;
    drop((rows, timer));
    metrics.output_rows.add(batch.rows);
    let time = metrics.gpu_decode_time.clone();
    Ok(PrefetchedChunk::with(gpu, batch.rows, move |stream| {
        let _timer = time.timer();
        batch.decode(stream)
    })?)
}
