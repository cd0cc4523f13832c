//! Arrow columns on the device: upload, narrow encodings, strings, storage and download.

mod dictionary;
mod download;
mod narrow;
mod read_ahead;
mod store;
mod text;
mod types;
mod upload;

pub mod args {
    include!(concat!(env!("OUT_DIR"), "/column_args.rs"));
}

pub use download::HostRows;
pub use store::{MOVE_TEXT_SOURCE, RowStore};
pub use types::Type;
pub use upload::Chunk;
