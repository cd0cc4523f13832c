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
        let mut column = PageRows { format: format.args(), ..PageRows::default() };
        let mut encoded = Encoded::default();
        let mut entries = coded_entries(parts).map(|count| {
            column.format.kind = args::VALUE_CODE;
            column.format.width = if count <= 1 << u8::BITS { 1 } else { u32::BITS / 8 };
            Entries { views: self.allocate(IN_CHUNK, count * format.width), used: 0 }
        });
        column.values = self.allocate(IN_CHUNK, self.rows * column.format.width as usize);
        column.encoded = self.allocate(IN_CHUNK, self.rows * format.encoded_bytes);
        if entries.is_none() && format.makes_views() {
            encoded.views = column.values - IN_CHUNK;
        } else {
            (encoded.values, encoded.width) =
                (column.values - IN_CHUNK, column.format.width.into());
            encoded.views = entries.as_ref().map_or(0, |entries| entries.views - IN_CHUNK);
        }
        if parts.iter().any(|(chunk, _)| chunk.is_optional()) {
            encoded.validity = self.bitmaps.end as u64;
            self.bitmaps.end += bitmap_bytes(self.rows);
            column.validity = IN_CHUNK + encoded.validity;
            column.valid_rows = self.allocate(0, self.rows * size_of::<u32>());
        }
        self.staging.slice(0, self.columns)[place] = encoded;
        for &(chunk, ranges) in parts {
            assert_eq!(chunk.format, format);
            column.owner = self.owners.len() as u32;
            self.owners.push(chunk.name.clone());
            let column_chunk = self.add_dictionary((chunk, ranges), column, entries.as_mut())?;
            column.first_row = self.add_rows((chunk, ranges), column_chunk)?;
        }
        assert_eq!(column.first_row, self.rows as u64);
        Ok(())
    }

    /// Adds it to `column`, if the rows use one. With `entries`, they are to stay codes.
    fn add_dictionary(
        &mut self,
        (chunk, ranges): ColumnRows,
        column: PageRows,
        entries: Option<&mut Entries>,
    ) -> Result<PageRows> {
        let is_used = pages_of((chunk, ranges)).any(is_indexed);
        let Some(dictionary) = chunk.dictionary.as_ref().filter(|_| is_used) else {
            return Ok(column);
        };
        let (format, bytes) = (chunk.format, dictionary.rows * chunk.format.width);
        let page =
            self.add_page(chunk, dictionary, PageRows { format: format.args(), ..column })?;
        let column = PageRows { dictionary_entries: page.rows, ..column };
        if format.is_stored_as_decoded() && page.data_bytes as usize >= bytes {
            return Ok(PageRows { dictionary: page.data, ..column });
        }
        let (values, found_by) = match entries {
            Some(Entries { views, used }) => {
                let first = mem::replace(used, *used + u64::from(page.rows));
                (*views + first * format.width as u64, first)
            }
            None => [self.allocate(0, bytes); 2].into(),
        };
        let encoded = self.allocate(IN_CHUNK, dictionary.rows * format.encoded_bytes);
        self.dictionaries.push(PageRows { values, encoded, take: page.rows, ..page });
        Ok(PageRows { dictionary: found_by, ..column })
    }

    /// `column` has the column's positions, and the row at which these start. Returns the next row.
    fn add_rows(&mut self, (chunk, ranges): ColumnRows, mut column: PageRows) -> Result<u64> {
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
                    values: column.values + first_row * u64::from(column.format.width),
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

/// The views of all a column's dictionaries, end to end.
struct Entries {
    views: u64,
    used: u64,
}

fn pages_of((chunk, ranges): ColumnRows<'_>) -> impl Iterator<Item = &Page> {
    ranges.iter().flat_map(|rows| chunk.pages_of(rows)).map(|(_, page)| page)
}

fn is_indexed(page: &Page) -> bool {
    page.encoding == args::ENCODING_RLE_DICTIONARY
}

/// How many entries the column has, if it is of strings that all come from dictionaries. A NULL gets
/// code 0, so there must be one.
fn coded_entries(parts: &[ColumnRows]) -> Option<usize> {
    let entries = parts.iter().map(|&part| {
        let is_coded = part.0.format.keeps_pages() && pages_of(part).all(is_indexed);
        let dictionary = part.0.dictionary.as_ref().filter(|_| is_coded)?;
        Some(pages_of(part).next().map_or(0, |_| dictionary.rows))
    });
    entries.sum::<Option<usize>>().filter(|&count| count > 0 && u32::try_from(count).is_ok())
}

fn bitmap_bytes(rows: usize) -> usize {
    rows.div_ceil(8).next_multiple_of(ALIGNMENT)
}
