//! Launches one pipeline's kernel over ranges of rows, and again for the rows it suspended.

use std::ops::Range;

use arrow::error::ArrowError;
use bytemuck::bytes_of;

use super::args::{self, PipelineArgs, Status};
use super::generate::Kernel;
use super::sink::OpenSink;
use crate::device::{Buffer, Module, Stream};
use crate::{Error, Result};

/// The argument arrays that [`Kernel::bindings`] asks for.
pub struct Bound {
    pub stored: Buffer,
    pub joins: Buffer,
    pub literals: Buffer,
}

/// The chunk that a pipeline reads. Nothing, if its source is a stage.
#[derive(Clone, Copy, Default)]
pub struct SourceChunk {
    pub address: u64,
    pub rows_before: u64,
}

/// Rows still to be sent through the pipeline.
pub struct Work {
    chunk: SourceChunk,
    first: usize,
    count: usize,
    /// Saved cursors, or `None` for the rows from `first`.
    resumed: Option<Buffer>,
}

impl Work {
    pub fn new(chunk: SourceChunk, rows: Range<usize>) -> Self {
        Self { chunk, first: rows.start, count: rows.len(), resumed: None }
    }
}

pub struct Launcher {
    stream: Stream,
    kernels: Module,
    loops: usize,
    bound: Bound,
    status: Buffer,
    /// The status on the device, as last read or written.
    known_status: Option<Status>,
}

impl Launcher {
    pub fn new(stream: &Stream, kernel: &Kernel, bound: Bound) -> Result<Self> {
        Ok(Self {
            stream: stream.clone(),
            kernels: stream.gpu().module(&kernel.source)?,
            loops: kernel.loops,
            bound,
            status: Buffer::new(stream, size_of::<Status>())?,
            known_status: None,
        })
    }

    /// Runs the kernel once, and returns the work that it left for later.
    ///
    /// # Safety
    /// The kernel was generated for the sink's stage. What is bound is alive, and the work's rows
    /// exist in the pipeline's source.
    pub unsafe fn launch(&mut self, sink: &mut OpenSink, work: Work) -> Result<Option<Work>> {
        // SAFETY: the caller's promise.
        let (sink_args, shared_bytes) = unsafe { sink.prepare(work.count, &self.kernels) }?;
        let fresh = Status { rows: sink.rows.len() as u64, ..Status::default() };
        if self.known_status.take().is_none_or(|known| bytes_of(&known) != bytes_of(&fresh)) {
            self.status.write(&[fresh])?;
        }
        // No more shares once they have piled up behind a full sink.
        let chunk_rows = self.stream.gpu().shape().chunk_rows;
        let may_share = self.loops > 0 && (work.resumed.is_none() || work.count <= chunk_rows);
        let share_room = if may_share { chunk_rows } else { 0 };
        let cursor_words = 1 + self.loops * args::CURSOR_WORDS_PER_LOOP as usize;
        let cursor_bytes = cursor_words * size_of::<u32>();
        let suspended = Buffer::new(&self.stream, (work.count + share_room) * cursor_bytes)?;
        let args = PipelineArgs {
            first: work.first as u64,
            count: work.count as u64,
            resumed: work.resumed.as_ref().map_or(0, Buffer::address),
            suspended: suspended.address(),
            share_room: share_room as u64,
            status: self.status.address(),
            chunk: work.chunk.address,
            rows_before: work.chunk.rows_before,
            stored: self.bound.stored.address(),
            literals: self.bound.literals.address(),
            joins: self.bound.joins.address(),
            sink: sink_args,
        };
        let Self { stream, kernels, .. } = self;
        // SAFETY: the caller's promise; the sink has its room, and each row suspends at most once.
        unsafe { kernels.launch_with_shared(stream, "pipeline", work.count, shared_bytes, &args) }?;

        let status = *self.known_status.insert(self.status.read_one()?);
        if status.fault != 0 {
            return Err(fault(status.fault));
        }
        // SAFETY: the kernel wrote every row that it numbered below the capacity.
        unsafe { sink.rows.set_len(sink.rows.capacity().min(status.rows as usize)) };
        let count = status.suspended as usize;
        Ok((count > 0).then_some(Work { count, resumed: Some(suspended), ..work }))
    }
}

fn fault(code: u64) -> Error {
    Error::Data(match code {
        args::FAULT_DIVIDE_BY_ZERO => ArrowError::DivideByZero,
        args::FAULT_OVERFLOW => {
            ArrowError::ArithmeticOverflow("a result is too large for its type".into())
        }
        args::FAULT_CAST => {
            ArrowError::CastError("a value is out of range for its new type".into())
        }
        args::FAULT_SUBSTRING => ArrowError::ComputeError(
            "substr: negative count not allowed, or start position overflow".into(),
        ),
        _ => return Error::Device(format!("a kernel reported the unknown fault {code}")),
    })
}
