//! The rows to read from one row group: as pages for the device, and as batches from the CPU.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::ParquetAccessPlan;
use datafusion::datasource::physical_plan::{FileScanConfigBuilder, ParquetFileReaderFactory};
use datafusion::datasource::source::DataSource;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::parquet::arrow::arrow_reader::RowSelection;
use datafusion::parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use datafusion::physical_expr::projection::{ProjectionExpr, ProjectionExprs};
use tokio::sync::OnceCell;

use super::context::ScanContext;
use super::file::{Footer, ScannedFile};
use crate::parquet::{Codec, ColumnChunk, PageRun};

/// Assumed of a value that the CPU decodes.
pub const CPU_VALUE_BYTES: usize = 32;
/// Assumed of the codecs that the device lacks.
const HOST_CODEC_RATIO: usize = 4;
/// The CPU decodes a column unless this many of its largest page fit in a chunk.
const PAGES_PER_CHUNK: usize = 2;

pub struct OpenFile {
    pub file: ScannedFile,
    pub footer: Footer,
    /// Its metadata with the page index, once a row filter has needed that.
    pub page_index: OnceCell<Arc<ParquetMetaData>>,
}

pub struct RowGroup {
    pub file: Arc<OpenFile>,
    /// The file's, with the page index if rows were pruned.
    pub metadata: Arc<ParquetMetaData>,
    pub index: usize,
    /// Ascending, and none is empty.
    pub ranges: Vec<Range<usize>>,
}

/// Bytes of the file, and the rows of the pages there.
type Extent = (Range<u64>, Range<usize>);

impl RowGroup {
    pub fn rows(&self) -> usize {
        self.ranges.iter().map(Range::len).fold(0, usize::saturating_add)
    }

    fn metadata(&self) -> &RowGroupMetaData {
        self.metadata.row_group(self.index)
    }

    fn all_rows(&self) -> usize {
        self.metadata().num_rows() as usize
    }

    /// Of the pages to fetch.
    pub fn stored_bytes(&self) -> usize {
        self.file.footer.columns.iter().flatten().map(|(leaf, _)| self.column_bytes(*leaf)).sum()
    }

    pub fn column_bytes(&self, leaf: usize) -> usize {
        let extents = self.extents(leaf).filter(|_| !self.ranges.is_empty()).into_iter().flatten();
        extents.map(|(bytes, _)| (bytes.end - bytes.start) as usize).sum()
    }

    /// In fetched bytes, with the columns that the CPU decodes.
    pub fn fetch_cost(&self) -> usize {
        self.stored_bytes().saturating_add(self.cpu_bytes())
    }

    /// An estimate of the bytes that a core must decode or decompress.
    pub fn cpu_bytes(&self) -> usize {
        let bytes = self.file.footer.columns.iter().map(|column| {
            let Some((leaf, _)) = column else {
                return self.rows().saturating_mul(CPU_VALUE_BYTES);
            };
            let is_on_host = Codec::of(self.metadata().column(*leaf).compression()).is_none();
            if is_on_host { HOST_CODEC_RATIO * self.column_bytes(*leaf) } else { 0 }
        });
        bytes.fold(0, usize::saturating_add)
    }

    /// The footer's estimate of the device memory that decoding takes.
    pub fn device_bytes(&self) -> usize {
        let row_bytes = self.file.footer.columns.iter().map(|column| {
            let Some((leaf, format)) = column else { return CPU_VALUE_BYTES as f64 };
            let chunk = self.metadata().column(*leaf);
            let pages = chunk.compressed_size() as f64 + chunk.uncompressed_size() as f64;
            format.row_bytes() as f64 + pages.max(0.0) / self.all_rows() as f64
        });
        (row_bytes.sum::<f64>() * self.rows() as f64) as usize
    }

    /// For an error in these of the scan's columns.
    pub fn describe(&self, columns: &[usize]) -> String {
        let projection = self.file.file.context.scan.projection.as_ref();
        let names = Vec::from_iter(columns.iter().map(|&at| projection[at].alias.as_str()));
        let (names, file) = (names.join("', '"), &self.file.file.name);
        format!("cannot read column '{names}' of Parquet file {file}")
    }

    pub fn cannot_read(&self, columns: &[usize], cause: impl Display) -> DataFusionError {
        exec_datafusion_err!("{}: {cause}", self.describe(columns))
    }

    pub fn cannot_fetch(&self, cause: impl Display) -> DataFusionError {
        let columns = self.file.footer.columns.iter().enumerate();
        self.cannot_read(&Vec::from_iter(columns.filter_map(|(at, it)| it.map(|_| at))), cause)
    }

    /// Of the pages to fetch.
    pub fn byte_ranges(&self) -> Result<Vec<Range<u64>>> {
        let mut ranges = Vec::new();
        for (at, column) in self.file.footer.columns.iter().enumerate() {
            let extents = column.map_or(Some(Vec::new()), |(leaf, _)| self.extents(leaf));
            let outside = || self.cannot_read(&[at], "its pages lie outside the file");
            ranges.extend(extents.ok_or_else(outside)?.into_iter().map(|(bytes, _)| bytes));
        }
        Ok(ranges)
    }

    /// For each of the scan's columns, its pages, unless the CPU must decode it. `fetched` has the
    /// bytes of each of [`Self::byte_ranges`].
    pub fn parse(
        &self,
        fetched: &mut impl Iterator<Item = Bytes>,
    ) -> Result<Vec<Option<ColumnChunk>>> {
        let max_page_bytes = self.file.file.context.small_bytes / PAGES_PER_CHUNK;
        let chunks = self.file.footer.columns.iter().map(|column| {
            let Some((leaf, format)) = *column else { return Ok(None) };
            let runs = self.extents(leaf).into_iter().flatten().zip(&mut *fetched);
            let runs = runs.map(|((_, rows), bytes)| PageRun { rows, bytes }).collect();
            Ok(ColumnChunk::parse(
                &self.file.file.name,
                self.metadata().column(leaf),
                format,
                runs,
                max_page_bytes,
            )?)
        });
        chunks.collect()
    }

    /// The whole column chunk, or else its dictionary and the pages that have a wanted row. `None`
    /// if any is not within the file.
    fn extents(&self, leaf: usize) -> Option<Vec<Extent>> {
        let chunk = self.metadata().column(leaf);
        let within = |start: i64, length: i64| {
            let (start, length) = (u64::try_from(start).ok()?, u64::try_from(length).ok()?);
            (start + length <= self.file.file.entry.object_meta.size)
                .then_some(start..start + length)
        };
        let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
        let index = self.metadata.offset_index().and_then(|all| all.get(self.index)?.get(leaf));
        let pages = index.map_or(&[][..], |index| index.page_locations());
        if pages.is_empty() || self.rows() == self.all_rows() {
            return Some(vec![(within(start, chunk.compressed_size())?, 0..self.all_rows())]);
        }
        let dictionary = within(start, pages[0].offset.checked_sub(start)?)?;
        let mut extents = Vec::from_iter((!dictionary.is_empty()).then_some((dictionary, 0..0)));
        for (at, page) in pages.iter().enumerate() {
            let end = pages.get(at + 1).map_or(self.metadata().num_rows(), |it| it.first_row_index);
            let rows = usize::try_from(page.first_row_index).ok()?..usize::try_from(end).ok()?;
            let next = self.ranges.partition_point(|wanted| wanted.end <= rows.start);
            if self.ranges.get(next).is_some_and(|wanted| wanted.start < rows.end) {
                extents.push((within(page.offset, page.compressed_page_size.into())?, rows));
            }
        }
        Some(extents)
    }

    /// Has DataFusion's own scan compute these expressions of the table's columns.
    pub fn scan_on_cpu(
        &self,
        projection: impl IntoIterator<Item = ProjectionExpr>,
    ) -> Result<SendableRecordBatchStream> {
        let context = &self.file.file.context;
        let ScanContext { scan, task, .. } = &**context;
        let readers: Arc<dyn ParquetFileReaderFactory> = context.clone();
        let source = scan.source_with(&ProjectionExprs::new(projection), None, Some(readers))?;
        let mut plan = ParquetAccessPlan::new_none(self.metadata.num_row_groups());
        plan.scan(self.index);
        if self.rows() < self.all_rows() {
            let ranges = self.ranges.iter().cloned();
            plan.scan_selection(
                self.index,
                RowSelection::from_consecutive_ranges(ranges, self.all_rows()),
            );
        }
        let entry = PartitionedFile { range: None, ..self.file.file.entry.clone() };
        FileScanConfigBuilder::new(scan.config.object_store_url.clone(), source)
            .with_file(entry.with_extension(plan))
            .with_batch_size(scan.config.batch_size)
            .build()
            .open(0, Arc::clone(task))
    }
}
