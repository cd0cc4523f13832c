//! Arrow columns on the device: upload, narrow encodings, strings, storage and download.

mod batch;
mod dictionary;
mod download;
mod gather;
mod host_rows;
mod load;
mod move_text;
mod narrow;
mod plain;
mod read_ahead;
mod repack;
mod resident;
mod store;
mod text;
mod types;
mod upload;

pub mod args {
    include!(concat!(env!("OUT_DIR"), "/column_args.rs"));
}

pub use batch::to_batch;
pub use download::{download, download_pinned};
pub use gather::{ChunkBatches, ChunkCoalescer, chunk_bytes};
pub use host_rows::HostRows;
pub use load::ColumnLoader;
pub use move_text::{ANY_ADDRESS, MOVE_TEXT_SOURCE, TextMove, Texts};
pub use plain::{from_plain, is_opaque, plain_type, to_plain, unpacked};
pub use resident::{Encoding, ResidentColumn, Statistics};
pub use store::RowStore;
pub use text::total_length;
pub use types::Type;
pub use upload::{Chunk, PrefetchedChunk};
