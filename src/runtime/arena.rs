//! The memory of the strings that a pipeline makes. Each launch gets its own, which lasts until the
//! sink has copied what it keeps.

use crate::codegen::args::{Arena, ArenaSpan};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Assumed until a launch has shown more.
const BYTES_PER_ROW: usize = 32;
/// Each half takes at most the working memory over this, unless no cursor could move on in that.
const WORKING_MEMORY_DIVISOR: usize = 16;

#[derive(Default)]
pub struct Arenas {
    half: usize,
    /// Those that the sink may point into.
    pub used: Vec<Buffer>,
}

impl Arenas {
    /// The most rows that a launch should have.
    pub fn morsel_rows(stream: &Stream) -> usize {
        (max_half(stream) / BYTES_PER_ROW).max(1)
    }

    pub fn open(&mut self, stream: &Stream, rows: usize, threads: usize) -> Result<Arena> {
        self.half = self
            .half
            .max((rows * BYTES_PER_ROW).min(max_half(stream)))
            .max(1)
            .next_multiple_of(size_of::<u64>());
        let (bytes, spans) = (2 * self.half, threads * size_of::<ArenaSpan>());
        let mut memory = Buffer::new(stream, bytes + spans + threads)?;
        memory.fill_range(bytes..memory.len(), 0)?;
        let [bytes, spans, is_starved] =
            [0, bytes, bytes + spans].map(|at| memory.address() + at as u64);
        self.used.push(memory);
        Ok(Arena {
            bytes,
            half: self.half as u64,
            slice: (self.half / size_of::<u64>() / threads.max(1) * size_of::<u64>()) as u64,
            spans,
            rest_used: 0,
            stalled: 0,
            is_starved,
        })
    }

    /// Sizes the next by what a launch asked of the last.
    pub fn learn(&mut self, stream: &Stream, last: &Arena, cursors: usize) {
        if last.stalled as usize == cursors.max(1) {
            self.half *= 2;
        } else if last.rest_used > last.half {
            let most = max_half(stream).max(self.half);
            self.half = (last.rest_used as usize).max(2 * self.half).min(most);
        }
    }

    /// Whether a sink should let go of them before another launch.
    pub fn are_many(&self) -> bool {
        self.used.len() >= WORKING_MEMORY_DIVISOR / 4
    }
}

fn max_half(stream: &Stream) -> usize {
    stream.working_memory() / WORKING_MEMORY_DIVISOR
}
