//! Decodes Parquet's pages into a chunk on the device.
//!
//! ```text
//! bytes -> ColumnChunk: pages -> Batch, in pinned memory -> decompress -> decode -> Chunk
//! ```
//!
//! The host reads only the pages' headers, unless the device lacks their codec.

mod args;
mod batch;
mod column_chunk;
mod decode;
mod format;
mod page;
mod section;
#[cfg(test)]
mod tests;
mod thrift;
mod upload;
mod zstd_frame;

pub use batch::{BatchBuilder, ColumnRows};
pub use column_chunk::{ColumnChunk, PageRun};
pub use decode::DECODE_SOURCE;
pub use format::{Format, is_decodable};
pub use section::Codec;
