//! Runs schema inference over a table's files, on all cores.

use std::ops::Range;

use anyhow::Result;
use arrow::datatypes::Fields;
use rayon::prelude::*;

use super::scan::{Chunk, TextFile};
use super::source::Cursor;
use crate::files::types::TextFallback;

const SMALLEST_CHUNK: u64 = 1 << 18;
const LARGEST_CHUNK: u64 = 1 << 24;
const CHUNKS_PER_CORE: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Sampling {
    Full,
    /// Enough to list the columns of a table that will not be scanned.
    FirstChunk,
}

pub struct TextSchema {
    pub fields: Fields,
    /// Whether any value has one. DataFusion must then not split the files at line ends.
    pub has_line_breaks: bool,
}

pub struct Inferred {
    pub schema: TextSchema,
    pub is_clean: bool,
    pub chunks: Vec<Chunk>,
    pub fallbacks: Vec<TextFallback>,
    pub warnings: Vec<String>,
}

/// A file's number, and a range of its bytes.
type FileRange = (usize, Range<u64>);

/// Calls `read` on chunks of `files` in parallel, and gives its results to `merge` in order. Both
/// get the file's number. Returns the chunks, each of which holds whole records.
///
/// The reading is speculative: a chunk is guessed to start at a line. If the chunk before it ends
/// elsewhere, that line was inside a record, and the chunk is read again from the right place.
pub fn read_chunks<T: Send>(
    files: &[impl TextFile],
    sampling: Sampling,
    read: impl Fn(usize, &mut Cursor) -> Result<T> + Sync,
    mut merge: impl FnMut(usize, T) -> Result<()>,
) -> Result<Vec<FileRange>> {
    let read = |file: usize, range| -> Result<(T, u64)> {
        let mut cursor = files[file].source().cursor(range)?;
        Ok((read(file, &mut cursor)?, cursor.offset))
    };
    let guess = |(file, range): &FileRange| {
        let start = files[*file].source().first_line_in(range).ok()?;
        Some((start, read(*file, start..range.end)))
    };
    let mut chunks: Vec<FileRange> = Vec::new();
    let at_once = CHUNKS_PER_CORE * rayon::current_num_threads();
    // In rounds, which bound the results that are held and the work that follows an error.
    for round in split(files, sampling, at_once).chunks(at_once) {
        let guesses: Vec<_> = round.par_iter().map(guess).collect();
        for (&(file, ref range), guess) in round.iter().zip(guesses) {
            let previous = chunks.last().filter(|chunk| chunk.0 == file);
            let start = previous.map_or(range.start, |(_, previous)| previous.end);
            let outcome = match guess {
                Some((guessed_start, outcome)) if guessed_start == start => outcome,
                _ => read(file, start..range.end),
            };
            let end = outcome.and_then(|(result, end)| merge(file, result).map(|()| end));
            chunks.push((file, start..end.map_err(|error| files[file].source().locate(error))?));
        }
    }
    Ok(chunks)
}

/// Cuts each file into about `pieces`, without regard to its records.
fn split(files: &[impl TextFile], sampling: Sampling, pieces: usize) -> Vec<FileRange> {
    let mut ranges = Vec::new();
    for (file, source) in files.iter().map(TextFile::source).enumerate() {
        let start = source.start;
        match source.size {
            _ if sampling == Sampling::FirstChunk => {
                return vec![(file, start..start + SMALLEST_CHUNK)];
            }
            None => ranges.push((file, start..u64::MAX)),
            Some(size) => {
                let step = (size / pieces as u64).clamp(SMALLEST_CHUNK, LARGEST_CHUNK);
                let starts = (start..size).step_by(step as usize);
                ranges.extend(starts.map(|at| (file, at..size.min(at + step))));
            }
        }
    }
    ranges
}
