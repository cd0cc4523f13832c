//! Launches one pipeline's kernel over ranges of rows, and again for the rows it suspended.

use std::ops::Range;

use arrow::error::ArrowError;
use bytemuck::bytes_of;

use super::arguments::Bound;
use super::sink::OpenSink;
use crate::codegen::Kernel;
use crate::codegen::args::{self, PipelineArgs, Status};
use crate::device::{Buffer, Grid, Module, Stream};
use crate::functions::error_for_fault;
use crate::{Error, Result};

pub const WARP_LANES: usize = 32;

/// The chunk that a pipeline reads. Nothing, if its source is on the device.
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

    /// The source rows, unless it resumes suspended ones. Then only their number is right.
    pub fn rows(&self) -> Range<usize> {
        self.first..self.first + self.count
    }

    /// These rows of the same chunk, from the start.
    pub fn part(&self, rows: Range<usize>) -> Self {
        Self::new(self.chunk, rows)
    }

    /// Of a pipeline without loops, whose cursors are no more than that.
    pub fn suspended_rows(&self) -> Result<Vec<u32>> {
        self.resumed.as_ref().map_or(Ok(Vec::new()), |cursors| cursors.read(self.count))
    }
}

pub struct Launcher<'a> {
    stream: Stream,
    kernel: &'a Kernel,
    module: Module,
    bound: Bound,
    /// Empty if the kernel has nothing to report, and so need not be waited for.
    status: Buffer,
    /// The status on the device, as last read or written.
    known_status: Option<Status>,
    counters: Buffer,
}

impl<'a> Launcher<'a> {
    pub fn new(stream: &Stream, kernel: &'a Kernel, module: Module, bound: Bound) -> Result<Self> {
        Ok(Self {
            stream: stream.clone(),
            kernel,
            module,
            bound,
            status: Buffer::filled(
                stream,
                if kernel.reports { size_of::<Status>() } else { 0 },
                0,
            )?,
            known_status: Some(Status::default()),
            counters: Buffer::filled(stream, kernel.counted.len() * size_of::<u64>(), 0)?,
        })
    }

    /// Of all its launches so far.
    pub fn counters(&self) -> Result<Vec<u64>> {
        if self.counters.len() == 0 {
            Ok(Vec::new())
        } else {
            self.counters.read(self.kernel.counted.len())
        }
    }

    /// Forgets the rows of launches that will be made again.
    pub fn restore_counters(&mut self, earlier: &[u64]) -> Result<()> {
        self.counters.write(earlier)
    }

    /// Runs the kernel once, and returns the work that it left for later.
    ///
    /// # Safety
    /// The kernel was generated for the sink's stage. What is bound is alive, and the work's rows
    /// exist in the pipeline's source.
    pub unsafe fn launch(&mut self, sink: &mut OpenSink, work: Work) -> Result<Option<Work>> {
        let grid = sink.grid(work.count);
        // SAFETY: the caller's promise.
        let (sink_args, queues_at) =
            unsafe { sink.prepare(work.count, self.kernel.places_rows, &self.module) }?;
        let fresh = Status { rows: sink.rows.len() as u64, ..Status::default() };
        if self.kernel.reports
            && self.known_status.take().is_none_or(|known| bytes_of(&known) != bytes_of(&fresh))
        {
            self.status.write(&[fresh])?;
        }
        // No more shares once they have piled up behind a full sink.
        let (chunk_rows, loops) = (self.stream.gpu().properties().chunk_rows, self.kernel.loops);
        let may_share = loops > 0 && (work.resumed.is_none() || work.count <= chunk_rows);
        let share_room = if may_share { chunk_rows } else { 0 };
        let cursors = share_room + if sink.stage.can_fill() { work.count } else { 0 };
        let suspended = Buffer::of::<u32>(
            &self.stream,
            cursors * (1 + loops * args::CURSOR_WORDS_PER_LOOP as usize),
        )?;
        let args = PipelineArgs {
            first: work.first as u64,
            count: work.count as u64,
            resumed: work.resumed.as_ref().map_or(0, Buffer::address),
            suspended: suspended.address(),
            share_room: share_room as u64,
            status: self.status.address(),
            counters: self.counters.address(),
            chunk: work.chunk.address,
            rows_before: work.chunk.rows_before,
            queues_at: queues_at as u64,
            sink: sink_args,
        };
        let warps = if self.kernel.selects { grid.block_threads / WARP_LANES } else { 0 };
        let shared_bytes = queues_at + warps * args::QUEUE_ROWS as usize * size_of::<u32>();
        let (grid, bytes) =
            (Grid { shared_bytes, ..grid }, [bytes_of(&args), &self.bound.bytes].concat());
        // SAFETY: the caller's promise; the sink has its room, and each row suspends at most once.
        unsafe {
            self.module.launch_arguments(&self.stream, "pipeline", grid, &[&bytes])?;
            sink.complete(&self.module, &args)?;
        }
        if !self.kernel.reports {
            return Ok(None);
        }

        let status = *self.known_status.insert(self.status.read_one()?);
        if status.overflowed != 0 {
            sink.has_overflowed = true;
            return Ok(None);
        }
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
        args::FAULT_PRECISION => ArrowError::InvalidArgumentError(
            "a value is too large for its decimal's precision".into(),
        ),
        _ => match error_for_fault(code) {
            Some(error) => error,
            None => return Error::Device(format!("a kernel reported the unknown fault {code}")),
        },
    })
}
