//! Lays out a batch: what is uploaded, and where on the device each page and value will go.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;

use super::args::{self, CompressedBytes, DecodeStatus, IN_CHUNK, PageRows};
use super::column_chunk::{ChunkName, ColumnChunk};
use super::decode::{Batch, Items};
use super::page::{Page, PageKind};
use crate::column::args::Encoded;
use crate::column::stage_column;
use crate::device::{Gpu, Staging};
use crate::error::Result;

/// Suits every value that a kernel reads.
const ALIGNMENT: usize = 16;

/// Some rows of a column chunk, as ascending ranges.
pub type ColumnRows<'a> = (&'a ColumnChunk, &'a [Range<usize>]);

/// Takes the columns that the CPU has decoded first, and then the others.
pub struct BatchBuilder {
    rows: usize,
    staging: Staging,
    /// The chunk starts with this many of the staged bytes. The rest are uploaded apart.
    head_bytes: usize,
    columns: usize,
    arrow_bytes: usize,
    /// Positions in the chunk.
    bitmaps: Vec<Range<usize>>,
    chunk_bytes: usize,
    scratch_bytes: usize,
    owners: Vec<ChunkName>,
    compressed: Vec<CompressedBytes>,
    dictionaries: Vec<PageRows>,
    pages: Vec<PageRows>,
}

impl BatchBuilder {
    /// `decoded` has, for each of the batch's columns that the CPU has decoded, its place and type.
    /// `batches` hold those columns.
    pub fn new(
        gpu: &Gpu,
        rows: usize,
        columns: usize,
        decoded: &[(usize, DataType)],
        batches: &[RecordBatch],
    ) -> Result<Self> {
        let (mut staging, mut arrow_bytes) = (Staging::new(gpu)?, 0);
        staging.reserve::<Encoded>(columns)?;
        for (index, (place, data_type)) in decoded.iter().enumerate() {
            let (encoded, bytes) = stage_column(batches, index, data_type, &mut staging)?;
            staging.slice(0, columns)[*place] = encoded;
            arrow_bytes += bytes;
        }
        let head_bytes = staging.append(&[DecodeStatus::default()])?;
        let (bitmaps, owners, compressed, dictionaries, pages) = Default::default();
        Ok(Self {
            rows,
            staging,
            head_bytes,
            columns,
            arrow_bytes,
            bitmaps,
            chunk_bytes: head_bytes,
            scratch_bytes: 0,
            owners,
            compressed,
            dictionaries,
            pages,
        })
    }

    /// `parts` have one format, and together the batch's rows.
    pub fn add_column(&mut self, place: usize, parts: &[ColumnRows]) -> Result<()> {
        let format = parts[0].0.format;
        let values = self.allocate(IN_CHUNK, self.rows * format.width);
        let mut encoded =
            Encoded { values: values - IN_CHUNK, width: format.width as u64, ..Encoded::default() };
        let mut column = PageRows { values, format: format.args(), ..PageRows::default() };
        if parts.iter().any(|(chunk, _)| chunk.is_optional()) {
            column.validity = self.allocate(IN_CHUNK, self.rows.div_ceil(32) * size_of::<u32>());
            column.valid_rows = self.allocate(0, self.rows * size_of::<u32>());
            encoded.validity = column.validity - IN_CHUNK;
            self.bitmaps.push(encoded.validity as usize..self.chunk_bytes);
        }
        self.staging.slice(0, self.columns)[place] = encoded;
        for &(chunk, ranges) in parts {
            assert_eq!(chunk.format, format);
            column.first_row = self.add_rows(chunk, ranges, column)?;
        }
        assert_eq!(column.first_row, self.rows as u64);
        Ok(())
    }

    /// `column` has the column's positions, and the row at which these start. Returns the next row.
    fn add_rows(
        &mut self,
        chunk: &ColumnChunk,
        ranges: &[Range<usize>],
        mut column: PageRows,
    ) -> Result<u64> {
        column.owner = self.owners.len() as u32;
        self.owners.push(chunk.name.clone());
        let is_indexed = |(_, page): &(_, Page)| page.encoding == args::ENCODING_RLE_DICTIONARY;
        if let Some(dictionary) = &chunk.dictionary
            && ranges.iter().flat_map(|rows| chunk.pages_of(rows)).any(is_indexed)
        {
            let values = self.allocate(0, dictionary.rows * chunk.format.width);
            let page = self.add_page(chunk, dictionary, column)?;
            self.dictionaries.push(PageRows { values, take: page.rows, ..page });
            (column.dictionary, column.dictionary_entries) = (values, page.rows);
        }
        // Ranges may share a page.
        let mut latest: Option<(usize, PageRows)> = None;
        for rows in ranges {
            let mut row = rows.start;
            for (first, page) in chunk.pages_of(rows) {
                let Some(skip) = row.checked_sub(*first).filter(|&skip| skip < page.rows) else {
                    break;
                };
                let whole = match latest {
                    Some((same, whole)) if same == *first => whole,
                    _ => latest.insert((*first, self.add_page(chunk, page, column)?)).1,
                };
                let (take, first_row) = ((page.rows - skip).min(rows.end - row), column.first_row);
                self.pages.push(PageRows {
                    values: column.values + first_row * chunk.format.width as u64,
                    valid_rows: column.valid_rows + first_row * size_of::<u32>() as u64,
                    first_row,
                    skip: skip as u32,
                    take: take as u32,
                    ..whole
                });
                (row, column.first_row) = (row + take, first_row + take as u64);
            }
            if row != rows.end {
                return Err(chunk
                    .name
                    .damaged("its pages and its page index differ about its rows"));
            }
        }
        Ok(column.first_row)
    }

    /// Stages a page to be decompressed, and adds to `column` what all of its rows share.
    fn add_page(&mut self, chunk: &ColumnChunk, page: &Page, column: PageRows) -> Result<PageRows> {
        let sections = chunk.sections(page)?;
        let data_bytes = sections.iter().map(|section| section.uncompressed_bytes).sum();
        let data = self.allocate(if chunk.format.keeps_pages() { IN_CHUNK } else { 0 }, data_bytes);
        let mut to = data;
        for section in sections.iter().filter(|section| section.uncompressed_bytes > 0) {
            self.compressed.push(CompressedBytes {
                from: (self.staging.append(&section.bytes)? - self.head_bytes) as u64,
                to,
                from_bytes: section.bytes.len() as u32,
                to_bytes: section.uncompressed_bytes as u32,
                codec: section.codec,
                owner: column.owner,
            });
            to += section.uncompressed_bytes as u64;
        }
        let has_levels = chunk.is_optional() && page.kind != PageKind::Dictionary;
        Ok(PageRows {
            data,
            data_bytes: data_bytes as u32,
            validity: if has_levels { column.validity } else { 0 },
            level_bytes: match page.kind {
                PageKind::DataV1 { .. } if has_levels => args::SIZE_IS_PREFIXED,
                _ => sections[0].uncompressed_bytes as u32,
            },
            encoding: page.encoding,
            rows: page.rows as u32,
            ..column
        })
    }

    /// `buffer` is [`IN_CHUNK`], or 0 for scratch memory.
    fn allocate(&mut self, buffer: u64, bytes: usize) -> u64 {
        let end = if buffer == IN_CHUNK { &mut self.chunk_bytes } else { &mut self.scratch_bytes };
        let position = end.next_multiple_of(ALIGNMENT);
        *end = position + bytes;
        buffer + position as u64
    }

    pub fn finish(mut self) -> Result<Batch> {
        let is_measured = |page: &PageRows| page.encoding == args::ENCODING_DELTA_BYTE_ARRAY;
        let items = |position, count| Items { position: position - self.head_bytes, count };
        Ok(Batch {
            compressed: items(self.staging.append(&self.compressed)?, self.compressed.len()),
            dictionaries: items(self.staging.append(&self.dictionaries)?, self.dictionaries.len()),
            pages: items(self.staging.append(&self.pages)?, self.pages.len()),
            needs_heap: self.pages.iter().any(is_measured),
            rows: self.rows,
            staging: self.staging,
            head_bytes: self.head_bytes,
            arrow_bytes: self.arrow_bytes,
            bitmaps: self.bitmaps,
            chunk_bytes: self.chunk_bytes,
            scratch_bytes: self.scratch_bytes,
            owners: self.owners,
        })
    }
}
