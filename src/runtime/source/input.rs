//! The output of a CPU plan, uploaded a chunk at a time.

use datafusion::error::Result;

use super::interface::{Morsel, Source};
use crate::runtime::run::Run;

pub struct InputSource {
    pub input: usize,
    pub rows_read: u64,
}

impl Source for InputSource {
    fn next(&mut self, run: &mut Run, _: usize) -> Result<Option<Morsel>> {
        let chunk = run.stream.idle(|| run.context.next_chunk(self.input))?;
        chunk.map(|chunk| Morsel::of_chunk(chunk, &run.stream, &mut self.rows_read)).transpose()
    }
}
