//! A page as it lies in its file, and what its header says.

use bytes::Bytes;

use super::args::{ENCODING_PLAIN, ENCODING_RLE, ENCODING_RLE_DICTIONARY};
use super::thrift::read_struct;

/// The older name of both a dictionary's encoding and that of its indices.
const ENCODING_PLAIN_DICTIONARY: u32 = 2;

pub struct Page {
    /// With the header.
    pub stored: Bytes,
    header_bytes: usize,
    pub kind: PageKind,
    pub encoding: u32,
    /// For a dictionary, its entries.
    pub rows: usize,
    pub uncompressed_bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PageKind {
    Dictionary,
    /// Its levels are compressed with its values.
    DataV1 {
        has_rle_levels: bool,
    },
    DataV2 {
        repetition_bytes: usize,
        definition_bytes: usize,
        is_compressed: bool,
    },
    Other,
}

impl Page {
    /// The page that `bytes` start with. `None` if its header is damaged, or it is cut off.
    pub fn parse(bytes: &Bytes) -> Option<Self> {
        // By the field ids of parquet.thrift's PageHeader, and then of the struct in that field.
        let mut fields = [[None; 8]; 9];
        let body = read_struct(bytes, |path, value| match *path {
            [outer @ 1..=8] => fields[outer as usize][0] = Some(value),
            [outer @ 1..=8, inner @ 1..=7] => fields[outer as usize][inner as usize] = Some(value),
            _ => {}
        })?;
        let field = |outer: usize, inner: usize| {
            usize::try_from(i32::try_from(fields[outer][inner]?).ok()?).ok()
        };
        let (uncompressed_bytes, body_bytes) = (field(2, 0)?, field(3, 0)?);
        let (kind, rows, encoding) = match field(1, 0)? {
            0 => {
                let has_rle_levels = field(5, 3)? == ENCODING_RLE as usize;
                (PageKind::DataV1 { has_rle_levels }, field(5, 1)?, field(5, 2)?)
            }
            2 => (PageKind::Dictionary, field(7, 1)?, field(7, 2)?),
            3 => {
                let (definition_bytes, repetition_bytes) = (field(8, 5)?, field(8, 6)?);
                if definition_bytes + repetition_bytes > body_bytes.min(uncompressed_bytes) {
                    return None;
                }
                let is_compressed = field(8, 7) != Some(0);
                let kind = PageKind::DataV2 { repetition_bytes, definition_bytes, is_compressed };
                (kind, field(8, 1)?, field(8, 4)?)
            }
            _ => (PageKind::Other, 0, 0),
        };
        let encoding = match (encoding as u32, kind) {
            (ENCODING_PLAIN_DICTIONARY, PageKind::Dictionary) => ENCODING_PLAIN,
            (ENCODING_PLAIN_DICTIONARY, _) => ENCODING_RLE_DICTIONARY,
            (encoding, _) => encoding,
        };
        let header_bytes = bytes.len() - body.len();
        let stored =
            (body_bytes <= body.len()).then(|| bytes.slice(..header_bytes + body_bytes))?;
        Some(Self { stored, header_bytes, kind, encoding, rows, uncompressed_bytes })
    }

    pub fn body(&self) -> Bytes {
        self.stored.slice(self.header_bytes..)
    }
}
