//! What the pipeline executor asks of a source.

use datafusion::error::Result;

use crate::column::Chunk;
use crate::runtime::launcher::Work;
use crate::runtime::run::Run;

pub trait Source {
    /// A whole chunk, or at most `max_rows` rows that are on the device. `None` at the end.
    fn next(&mut self, run: &mut Run, max_rows: usize) -> Result<Option<Morsel>>;
}

/// The rows that a source hands out at a time.
pub struct Morsel {
    pub work: Work,
    /// Their memory, if it lasts only until they have gone through the pipeline.
    pub chunk: Option<Chunk>,
}
