//! A page's bytes as they are compressed, and which processor decompresses them.

use bytes::Bytes;
use datafusion::parquet::basic::Compression;

use super::args;

/// The device has a ZSTD section only if it and its decoded sequences take at most this many times
/// the size of its output.
pub const ZSTD_FACTOR: usize = 2;

#[derive(Clone, Copy)]
pub enum Codec {
    Device(u32),
    /// The host decompresses it as it stages it, unless it is handed to the device.
    Zstd,
}

impl Codec {
    /// `None` for those that are left to the `parquet` crate.
    pub fn of(compression: Compression) -> Option<Self> {
        match compression {
            Compression::UNCOMPRESSED => Some(Self::Device(args::CODEC_NONE)),
            Compression::SNAPPY => Some(Self::Device(args::CODEC_SNAPPY)),
            Compression::LZ4_RAW => Some(Self::Device(args::CODEC_LZ4)),
            Compression::ZSTD(_) => Some(Self::Zstd),
            _ => None,
        }
    }
}

/// A part of a page that is compressed as one.
pub struct Section {
    pub bytes: Bytes,
    pub codec: Codec,
    pub uncompressed_bytes: usize,
}

impl Section {
    pub fn plain(bytes: Bytes) -> Self {
        Self { uncompressed_bytes: bytes.len(), codec: Codec::Device(args::CODEC_NONE), bytes }
    }

    pub fn uploaded_bytes(&self) -> usize {
        match self.codec {
            Codec::Device(_) => self.bytes.len(),
            Codec::Zstd => self.uncompressed_bytes,
        }
    }
}
