//! Lays out a batch: what is uploaded, and where on the device each page and value will go.

use std::mem;
use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use bytes::Bytes;

use super::args::{self, DecodeStatus, IN_CHUNK, PageRows};
use super::column_chunk::{ChunkName, ColumnChunk};
use super::decode::{Batch, Items};
use super::page::{Page, PageKind};
use super::upload::UploadBuilder;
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
    /// The positions in the chunk of the bitmaps so far. There is room for one for each column.
    bitmaps: Range<usize>,
    chunk_bytes: usize,
    scratch_bytes: usize,
    owners: Vec<ChunkName>,
    upload: UploadBuilder,
    dictionaries: Vec<PageRows>,
    pages: Vec<PageRows>,
}

impl BatchBuilder {
    /// `decoded` has, for each of the batch's columns that the CPU has decoded, its place and type.
    /// `batches` hold those columns. Pages that lie in `pinned` are uploaded from there.
    pub fn new(
        gpu: &Gpu,
        rows: usize,
        columns: usize,
        decoded: &[(usize, DataType)],
        batches: &[RecordBatch],
        pinned: Vec<Bytes>,
    ) -> Result<Self> {
        let (mut staging, mut arrow_bytes) = (Staging::empty(gpu), 0);
        staging.reserve::<Encoded>(columns)?;
        for (index, (place, data_type)) in decoded.iter().enumerate() {
            let (encoded, bytes) = stage_column(batches, index, data_type, &mut staging)?;
            staging.slice(0, columns)[*place] = encoded;
            arrow_bytes += bytes;
        }
        let head_bytes = staging.append(&[DecodeStatus::default()])?;
        let (owners, dictionaries, pages) = Default::default();
        Ok(Self {
            rows,
            staging,
            head_bytes,
            columns,
            arrow_bytes,
            bitmaps: head_bytes..head_bytes,
            chunk_bytes: head_bytes + columns * bitmap_bytes(rows),
            scratch_bytes: 0,
            owners,
            upload: UploadBuilder::new(pinned),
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
        column.encoded = self.allocate(IN_CHUNK, self.rows * format.encoded_bytes);
        if parts.iter().any(|(chunk, _)| chunk.is_optional()) {
            encoded.validity = self.bitmaps.end as u64;
            self.bitmaps.end += bitmap_bytes(self.rows);
            column.validity = IN_CHUNK + encoded.validity;
            column.valid_rows = self.allocate(0, self.rows * size_of::<u32>());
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
            let page = self.add_page(chunk, dictionary, column)?;
            (column.dictionary, column.dictionary_entries) = (page.data, page.rows);
            let bytes = dictionary.rows * chunk.format.width;
            if !chunk.format.is_stored_as_decoded() || (page.data_bytes as usize) < bytes {
                column.dictionary = self.allocate(0, bytes);
                let values = column.dictionary;
                let encoded = self.allocate(IN_CHUNK, dictionary.rows * chunk.format.encoded_bytes);
                self.dictionaries.push(PageRows { values, encoded, take: page.rows, ..page });
            }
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
                    encoded: column.encoded + first_row * chunk.format.encoded_bytes as u64,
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

    /// Has a page uploaded and decompressed, and adds to `column` what all of its rows share.
    fn add_page(&mut self, chunk: &ColumnChunk, page: &Page, column: PageRows) -> Result<PageRows> {
        let sections = chunk.sections(page)?;
        let data_bytes = sections.iter().map(|section| section.uncompressed_bytes).sum();
        let data = self.allocate(if chunk.format.keeps_pages() { IN_CHUNK } else { 0 }, data_bytes);
        let (mut to, first_bytes) = (data, sections[0].uncompressed_bytes);
        for section in sections.into_iter().filter(|section| section.uncompressed_bytes > 0) {
            let next = to + section.uncompressed_bytes as u64;
            self.upload.add(section, mem::replace(&mut to, next), column.owner);
        }
        let has_levels = chunk.is_optional() && page.kind != PageKind::Dictionary;
        Ok(PageRows {
            data,
            data_bytes: data_bytes as u32,
            validity: if has_levels { column.validity } else { 0 },
            level_bytes: match page.kind {
                PageKind::DataV1 { .. } if has_levels => args::SIZE_IS_PREFIXED,
                _ => first_bytes as u32,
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

    /// The host decompresses the ZSTD if that has at most `host_zstd_bytes`, and else any that the
    /// device cannot.
    pub fn finish(mut self, host_zstd_bytes: usize) -> Result<Batch> {
        self.upload.share_zstd(host_zstd_bytes, &mut self.scratch_bytes);
        let is_measured = |page: &PageRows| page.encoding == args::ENCODING_DELTA_BYTE_ARRAY;
        let extra_bytes =
            size_of_val(&*self.dictionaries) + size_of_val(&*self.pages) + 4 * ALIGNMENT;
        let upload =
            self.upload.finish(&mut self.staging, self.head_bytes, extra_bytes, &self.owners)?;
        let staged_at = upload.staged_at;
        let items =
            |position, count| Items { position: staged_at + position - self.head_bytes, count };
        Ok(Batch {
            zstd_blocks: items(self.staging.append(&upload.zstd_blocks)?, upload.zstd_blocks.len()),
            compressed: items(self.staging.append(&upload.items)?, upload.items.len()),
            dictionaries: items(self.staging.append(&self.dictionaries)?, self.dictionaries.len()),
            pages: items(self.staging.append(&self.pages)?, self.pages.len()),
            needs_heap: self.pages.iter().any(is_measured),
            rows: self.rows,
            spans: upload.spans,
            staged_at,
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

fn bitmap_bytes(rows: usize) -> usize {
    rows.div_ceil(8).next_multiple_of(ALIGNMENT)
}
