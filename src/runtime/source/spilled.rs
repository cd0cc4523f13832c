//! Spilled rows, on their way back to the device.

use datafusion::error::Result;

use super::interface::{Morsel, Source};
use crate::runtime::partition::Upload;
use crate::runtime::run::Run;

pub struct SpilledSource<I> {
    uploads: I,
    rows_read: u64,
}

impl<I> SpilledSource<I> {
    pub fn new(uploads: I) -> Self {
        Self { uploads, rows_read: 0 }
    }
}

impl<I: Iterator<Item = Result<Upload>>> Source for SpilledSource<I> {
    fn next(&mut self, run: &mut Run, _: usize) -> Result<Option<Morsel>> {
        let chunk = self.uploads.next().transpose()?.map(|upload| upload.chunk);
        chunk.map(|chunk| Morsel::of_chunk(chunk, &run.stream, &mut self.rows_read)).transpose()
    }
}
