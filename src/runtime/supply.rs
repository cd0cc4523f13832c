//! What is left of a pipeline's source. One kernel can take over from another at any launch.

use std::ops::Range;

use super::host::Host;
use super::launcher::{SourceChunk, Work};
use crate::column::{ANY_ADDRESS, Chunk, PrefetchedChunk};
use crate::device::Stream;

pub struct SourceState<'a, E> {
    origin: Origin<'a, E>,
    rows_given: usize,
    /// The one that the last work was in, until that is done.
    pub chunk: Option<Chunk>,
    /// Work that was given, and handed back.
    pub left: Option<Work>,
    /// Whether the pipeline reads a block, which will go before its sink is finished.
    pub has_block: bool,
}

enum Origin<'a, E> {
    Rows(usize),
    Input(usize),
    Chunks(Box<dyn Iterator<Item = Result<PrefetchedChunk, E>> + 'a>),
}

impl<'a, E: From<crate::Error>> SourceState<'a, E> {
    /// Of a source that is on the device.
    pub fn rows(len: usize) -> Self {
        Self::new(Origin::Rows(len))
    }

    pub fn input(number: usize) -> Self {
        Self::new(Origin::Input(number))
    }

    pub fn chunks(chunks: impl Iterator<Item = Result<PrefetchedChunk, E>> + 'a) -> Self {
        Self::new(Origin::Chunks(Box::new(chunks)))
    }

    pub fn beside_a_block(self) -> Self {
        Self { has_block: true, ..self }
    }

    fn new(origin: Origin<'a, E>) -> Self {
        Self { origin, rows_given: 0, chunk: None, left: None, has_block: false }
    }

    /// A whole chunk, or at most `count` rows that are on the device.
    pub fn next(
        &mut self,
        count: usize,
        stream: &Stream,
        host: &mut impl Host<Error = E>,
    ) -> Result<Option<Work>, E> {
        if self.left.is_some() {
            return Ok(self.left.take());
        }
        let first = self.rows_given;
        let chunk = match &mut self.origin {
            Origin::Rows(len) => {
                self.rows_given += count.min(*len - first);
                let rows = first..self.rows_given;
                return Ok((!rows.is_empty()).then(|| Work::new(SourceChunk::default(), rows)));
            }
            Origin::Input(number) => stream.idle(|| host.next_chunk(*number))?,
            Origin::Chunks(chunks) => chunks.next().transpose()?,
        };
        self.chunk = chunk.map(|chunk| chunk.move_to(stream)).transpose()?;
        Ok(self.chunk.as_ref().map(|Chunk { memory, rows, .. }| {
            self.rows_given += rows;
            Work::new(
                SourceChunk { address: memory.address(), rows_before: first as u64 },
                0..*rows,
            )
        }))
    }

    /// Where the strings lie that a sink must copy if it is to keep them.
    pub fn fleeting_addresses(&self) -> Range<u64> {
        match &self.chunk {
            _ if self.has_block => ANY_ADDRESS,
            Some(Chunk { memory, .. }) => memory.address()..memory.address() + memory.len() as u64,
            None => 0..0,
        }
    }
}
