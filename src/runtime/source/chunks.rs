//! Rows that are uploaded a chunk at a time: a CPU plan's output, or a spill partition.

use datafusion::error::Result;

use super::interface::{Morsel, Source};
use crate::column::PrefetchedChunk;
use crate::runtime::launcher::Work;
use crate::runtime::partition::Upload;
use crate::runtime::run::Run;

struct ChunkSource<F> {
    next_chunk: F,
    /// Gives each row its number.
    rows_read: u64,
}

/// The region's host input with this number.
pub fn host(input: usize) -> impl Source {
    let next_chunk =
        move |run: &mut Run| run.stream.block_on_host(|| run.context.next_chunk(input));
    ChunkSource { next_chunk, rows_read: 0 }
}

pub fn spilled(mut uploads: impl Iterator<Item = Result<Upload>>) -> impl Source {
    let next_chunk = move |_: &mut Run| Ok(uploads.next().transpose()?.map(|upload| upload.chunk));
    ChunkSource { next_chunk, rows_read: 0 }
}

impl<F: FnMut(&mut Run) -> Result<Option<PrefetchedChunk>>> Source for ChunkSource<F> {
    fn next(&mut self, run: &mut Run, _: usize) -> Result<Option<Morsel>> {
        let Some(chunk) = (self.next_chunk)(run)? else { return Ok(None) };
        let chunk = chunk.move_to(&run.stream)?;
        let work = Work::in_chunk(&chunk, self.rows_read);
        self.rows_read += chunk.rows as u64;
        Ok(Some(Morsel { work, chunk: Some(chunk) }))
    }
}
