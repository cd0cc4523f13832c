//! Sends a pipeline's source through its kernel, in pieces that suit its sink.

use std::mem;
use std::ops::Range;
use std::time::Instant;

use super::launcher::{Launcher, SourceChunk, Work};
use super::runner::{Host, Report};
use super::sink::{CHUNKS_PER_SLICE, OpenSink};
use crate::column::Chunk;
use crate::device::{Buffer, Stream};
use crate::{Error, Result};

/// Each row of a launch needs room for a cursor, which is what bounds its length.
const MOST_SLICES_PER_LAUNCH: usize = 16;
const BUDGET_BYTES_PER_ROW: usize = 256;

pub struct Feed<'a, 's, H> {
    stream: Stream,
    host: &'a mut H,
    launcher: Launcher<'a>,
    sink: &'a mut OpenSink<'s>,
    emitted: usize,
}

impl<'a, 's, H: Host> Feed<'a, 's, H> {
    pub fn new(
        stream: &Stream,
        host: &'a mut H,
        launcher: Launcher<'a>,
        sink: &'a mut OpenSink<'s>,
    ) -> Self {
        Self { stream: stream.clone(), host, launcher, sink, emitted: 0 }
    }

    /// Rows that are on the device. The fewer reach the sink, the longer the launches become.
    pub fn rows(&mut self, len: usize) -> Result<(), H::Error> {
        let slice = self.slice_rows();
        let affordable = self.stream.gpu().memory_limit() / BUDGET_BYTES_PER_ROW;
        let (shortest, longest) = match self.sink.launch_rows() {
            Some(rows) => (rows.min(len), rows.min(len)),
            None => (slice, affordable.clamp(slice, MOST_SLICES_PER_LAUNCH * slice)),
        };
        let (mut first, mut count) = (0, shortest);
        while first < len && !self.sink.is_closed() {
            let (before, end) = (self.emitted + self.sink.rows.len(), len.min(first + count));
            self.process(SourceChunk::default(), first..end)?;
            let made = self.emitted + self.sink.rows.len() - before;
            (first, count) = (end, (count * slice / (2 * made + 1)).clamp(shortest, longest));
        }
        Ok(())
    }

    /// Adds to `heaps` what the sink's strings point into.
    pub fn chunks(&mut self, input: usize, heaps: &mut Vec<Buffer>) -> Result<(), H::Error> {
        let (mut rows_before, mut start) = (0, Instant::now());
        while !self.sink.is_closed()
            && let Some(Chunk { mut memory, rows, arrow_bytes }) = self.host.next_chunk(input)?
        {
            memory.move_to(&self.stream);
            let (address, device_bytes) = (memory.address(), memory.len());
            let first_new = self.sink.rows.len();
            self.process(SourceChunk { address, rows_before }, 0..rows)?;
            rows_before += rows as u64;

            let heap = self.sink.release_chunk(memory, first_new)?;
            heaps.extend((heap.len() > 0).then_some(heap));

            let time = mem::replace(&mut start, Instant::now()).elapsed();
            self.host.report(Report::Uploaded { arrow_bytes, device_bytes, time })?;
        }
        Ok(())
    }

    fn process(&mut self, chunk: SourceChunk, rows: Range<usize>) -> Result<(), H::Error> {
        if self.sink.is_ordered() {
            return self.process_in_order(chunk, rows);
        }
        let mut left = match self.try_launch(Work::new(chunk, rows.clone()))? {
            Err(_) if self.sink.is_output() => {
                self.sink.rows.clear();
                return self.process_in_order(chunk, rows);
            }
            left => left?,
        };
        self.emit()?;
        while let Some(work) = left {
            left = self.try_launch(work)??;
            self.emit()?;
        }
        Ok(())
    }

    /// Output can be sorted only once all that comes from a range of source rows is there. If
    /// fan-out makes that too much, it is dropped and made again from shorter ranges.
    ///
    /// So it is if an expression fails. The rows before the one at fault then go out first, and a
    /// LIMIT that they satisfy never sees the error.
    fn process_in_order(
        &mut self,
        chunk: SourceChunk,
        mut rows: Range<usize>,
    ) -> Result<(), H::Error> {
        let mut step = rows.len();
        while !rows.is_empty() {
            let end = rows.end.min(rows.start + step);
            let mut left = Ok(Some(Work::new(chunk, rows.start..end)));
            while let Ok(unfinished) = &mut left
                && let Some(work) =
                    unfinished.take_if(|_| step == 1 || self.sink.rows.len() < self.slice_rows())
            {
                left = self.try_launch(work)?;
            }
            match left {
                Ok(None) => {
                    self.emit()?;
                    rows.start = end;
                }
                Err(fault) if step == 1 => return Err(fault.into()),
                _ => {
                    self.sink.rows.clear();
                    step = step.div_ceil(4);
                }
            }
        }
        Ok(())
    }

    /// The inner error is an expression's, after which the device is still fit to go on.
    fn try_launch(&mut self, work: Work) -> Result<Result<Option<Work>>, H::Error> {
        let start = Instant::now();
        // SAFETY: launcher and sink belong to one stage, whose relations and chunk are alive.
        let left = unsafe { self.launcher.launch(self.sink, work) };
        self.host.report(Report::Launched(start.elapsed()))?;
        match left {
            Err(fault @ Error::Data(_)) => Ok(Err(fault)),
            left => Ok(Ok(left?)),
        }
    }

    fn emit(&mut self) -> Result<(), H::Error> {
        let Some(rows) = self.sink.take_output()? else { return Ok(()) };
        self.emitted += rows.len();
        self.host.emit(rows)
    }

    fn slice_rows(&self) -> usize {
        CHUNKS_PER_SLICE * self.stream.gpu().shape().chunk_rows
    }
}
