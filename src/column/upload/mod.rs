//! From Arrow batches to encoded chunks on the device.

mod chunk;
mod coalesce;
mod dictionary;
mod numbers;
mod read_ahead;
mod text;

pub use chunk::{Chunk, Chunks, PrefetchedChunk, plain_column, stage_column};
pub use coalesce::{ChunkBatches, ChunkCoalescer};
