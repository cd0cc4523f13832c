//! What CSV and JSON share: reading a file by records, in parallel chunks.

mod cache;
mod infer;
mod scan;
mod source;

pub use cache::CacheEntry;
pub use infer::{Inferred, Sampling, TextSchema, read_chunks};
pub use scan::{Chunk, TextFile, TextTable};
pub use source::{Cursor, ParseError, Parsed, Source, error_at};
