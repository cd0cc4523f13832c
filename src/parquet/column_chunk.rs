//! The pages of one column in one row group, with their headers checked.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::column::page::PageReader;
use datafusion::parquet::errors::ParquetError;
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::file::serialized_reader::SerializedPageReader;
use datafusion::parquet::schema::types::ColumnDescPtr;

use super::args;
use super::format::Format;
use super::page::{Page, PageKind};
use super::section::{Codec, Section, ZSTD_FACTOR};
use crate::error::{Error, Result};

/// Some writers leave a column chunk's size out of the footer. A page may still claim this many
/// bytes, or this many times its size, which is the most that gzip reaches.
const PLAUSIBLE_BYTES: usize = 16 << 20;
const PLAUSIBLE_RATIO: usize = 1032;

/// Whole pages that follow each other in the file, and the rows that they should hold.
pub struct PageRun {
    pub rows: Range<usize>,
    pub bytes: Bytes,
}

pub struct ColumnChunk {
    pub(super) name: ChunkName,
    pub(super) format: Format,
    descriptor: ColumnDescPtr,
    compression: Compression,
    pub(super) dictionary: Option<Page>,
    /// Each with its first row, in order.
    pages: Vec<(usize, Page)>,
    /// What the footer says that a row's string takes, if it says.
    string_bytes: f64,
}

#[derive(Clone)]
pub struct ChunkName {
    file: Arc<str>,
    column: ColumnDescPtr,
}

impl ChunkName {
    pub fn damaged(&self, cause: impl Display) -> Error {
        let (column, file) = (self.column.name(), &self.file);
        Error::InvalidInput(format!("column '{column}' of Parquet file {file} is damaged: {cause}"))
    }
}

impl ColumnChunk {
    /// `None` if a page is of a kind that only the CPU decodes, or takes over `max_page_bytes` of the
    /// device. A page is decompressed whole for each chunk that has some of its rows.
    pub fn parse(
        file: &Arc<str>,
        metadata: &ColumnChunkMetaData,
        format: Format,
        runs: Vec<PageRun>,
        max_page_bytes: usize,
    ) -> Result<Option<Self>> {
        let (descriptor, compression) = (metadata.column_descr_ptr(), metadata.compression());
        let name = ChunkName { file: Arc::clone(file), column: Arc::clone(&descriptor) };
        let strings = metadata.unencoded_byte_array_data_bytes().unwrap_or(0) as f64;
        let string_bytes = strings / metadata.num_values().max(1) as f64;
        let (dictionary, pages, mut is_supported) = (None, Vec::new(), true);
        let mut chunk =
            Self { name, format, descriptor, compression, dictionary, pages, string_bytes };
        let max_page_bytes = max_page_bytes.min(args::MAX_PAGE_BYTES as usize);
        for PageRun { mut rows, mut bytes } in runs {
            while !bytes.is_empty() {
                let Some(page) = Page::parse(&bytes) else {
                    return Err(chunk.name.damaged("a page's header is unreadable or cut off"));
                };
                chunk.check_size(&page, metadata.uncompressed_size())?;
                is_supported &= chunk.supports(&page) && chunk.page_bytes(&page) <= max_page_bytes;
                bytes = bytes.slice(page.stored.len()..);
                if page.kind == PageKind::Dictionary {
                    chunk.dictionary = Some(page);
                } else if page.rows > 0 {
                    rows.start += page.rows;
                    chunk.pages.push((rows.start - page.rows, page));
                }
            }
            if rows.start != rows.end {
                return Err(chunk.name.damaged("its pages and its footer differ about its rows"));
            }
        }
        Ok(is_supported.then_some(chunk))
    }

    /// `chunk_bytes` is the footer's size for the whole column chunk.
    fn check_size(&self, page: &Page, chunk_bytes: i64) -> Result<()> {
        let (stored, claimed) = (page.stored.len(), page.uncompressed_bytes);
        let is_possible = match self.compression {
            Compression::UNCOMPRESSED => claimed <= stored,
            // Three bytes repeat at most 64, and one byte more of a match's length adds 255.
            Compression::SNAPPY => claimed <= stored * 22,
            Compression::LZ4 | Compression::LZ4_RAW => claimed <= stored * 255,
            _ => {
                claimed as i64 <= chunk_bytes
                    || claimed <= PLAUSIBLE_BYTES.max(stored * PLAUSIBLE_RATIO)
            }
        };
        if !is_possible {
            return Err(self.name.damaged(format!("a page of {stored} bytes claims {claimed}")));
        }
        if page.kind == PageKind::Dictionary && page.rows > self.format.max_entries(claimed) {
            let cause = format!("a dictionary of {claimed} bytes claims {} entries", page.rows);
            return Err(self.name.damaged(cause));
        }
        Ok(())
    }

    fn supports(&self, page: &Page) -> bool {
        match page.kind {
            PageKind::Dictionary => {
                let is_first = self.dictionary.is_none() && self.pages.is_empty();
                is_first
                    && page.encoding == args::ENCODING_PLAIN
                    && self.format.has_encoding(args::ENCODING_RLE_DICTIONARY)
            }
            PageKind::DataV1 { has_rle_levels: false } if self.is_optional() => false,
            PageKind::Other => false,
            _ => self.format.has_encoding(page.encoding),
        }
    }

    /// Of the device: as it is uploaded, decompressed, and expanded from that.
    fn page_bytes(&self, page: &Page) -> usize {
        let expanded = match (page.kind, page.encoding) {
            (PageKind::Dictionary, _) => {
                page.rows * (self.format.width + self.format.encoded_bytes)
            }
            (_, args::ENCODING_DELTA_BYTE_ARRAY) => (page.rows as f64 * self.string_bytes) as usize,
            _ => 0,
        };
        let uploaded = match Codec::of(self.compression) {
            Some(Codec::Device(_)) => page.stored.len(),
            Some(Codec::Zstd) => ZSTD_FACTOR * page.uncompressed_bytes,
            None => page.uncompressed_bytes,
        };
        expanded.saturating_add(uploaded + page.uncompressed_bytes)
    }

    /// The device memory that it takes to decode `rows` of the rows that its pages have.
    pub fn device_bytes(&self, rows: usize) -> usize {
        let pages = self.dictionary.iter().chain(self.pages.iter().map(|(_, page)| page));
        pages.map(|page| self.page_bytes(page)).sum::<usize>() + rows * self.format.row_bytes()
    }

    pub(super) fn is_optional(&self) -> bool {
        self.descriptor.max_def_level() > 0
    }

    /// The pages that have some of `rows`, each with its first row.
    pub(super) fn pages_of(&self, rows: &Range<usize>) -> &[(usize, Page)] {
        let start = self.pages.partition_point(|(first, page)| first + page.rows <= rows.start);
        &self.pages[start..self.pages.partition_point(|(first, _)| *first < rows.end)]
    }

    /// The definition levels that lie apart, if any, and the rest of the page.
    pub(super) fn sections(&self, page: &Page) -> Result<[Section; 2]> {
        let (levels, is_compressed) = match page.kind {
            PageKind::DataV2 { repetition_bytes, definition_bytes, is_compressed } => {
                (repetition_bytes..repetition_bytes + definition_bytes, is_compressed)
            }
            _ => (0..0, true),
        };
        let plain = Section::plain;
        let (body, uncompressed_bytes) = (page.body(), page.uncompressed_bytes - levels.end);
        let bytes = body.slice(levels.end..);
        let rest = match Codec::of(self.compression) {
            _ if !is_compressed => plain(bytes),
            Some(Codec::Device(args::CODEC_NONE)) => plain(bytes),
            Some(codec) => Section { bytes, codec, uncompressed_bytes },
            None => {
                let whole = self.decompress(page).map_err(|error| self.name.damaged(error))?;
                plain(whole.slice(levels.end..))
            }
        };
        Ok([plain(body.slice(levels)), rest])
    }

    /// The `parquet` crate offers its codecs only through a reader of pages.
    fn decompress(&self, page: &Page) -> Result<Bytes, ParquetError> {
        let only_page = ColumnChunkMetaData::builder(Arc::clone(&self.descriptor))
            .set_compression(self.compression)
            .set_total_compressed_size(page.stored.len() as i64)
            .build()?;
        let mut reader =
            SerializedPageReader::new(Arc::new(page.stored.clone()), &only_page, page.rows, None)?;
        let whole = reader.get_next_page()?.map(|page| page.buffer().clone());
        whole.filter(|whole| whole.len() == page.uncompressed_bytes).ok_or_else(|| {
            ParquetError::General("a page does not have the size that it claims".into())
        })
    }
}
