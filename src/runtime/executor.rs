//! Sends a pipeline's source through its kernel, in pieces that suit its sink.

use std::mem;
use std::ops::Range;
use std::time::Instant;

use super::filling::Filling;
use super::host::{Host, Report};
use super::launcher::{Launcher, Work};
use super::supply::SourceState;
use crate::column::{Chunk, chunk_bytes};
use crate::device::Stream;
use crate::ir::Sink;
use crate::{Error, Result};

/// Each row of a launch needs room for a cursor, which is what bounds its length.
const MOST_SLICES_PER_LAUNCH: usize = 16;
/// Ranges of source rows for output in order shrink and grow by this.
const RANGE_FACTOR: usize = 4;
/// Two cursors of a few loops: the one that is resumed, and the one that may be saved.
const CURSOR_BYTES: usize = 64;

pub struct PipelineExecutor<'a, 's, H: Host> {
    stream: Stream,
    host: &'a mut H,
    launcher: Launcher<'a>,
    filling: &'a mut Filling<'s, H::Error>,
    passed_on: usize,
}

impl<'a, 's, H: Host> PipelineExecutor<'a, 's, H> {
    pub fn new(
        stream: &Stream,
        host: &'a mut H,
        launcher: Launcher<'a>,
        filling: &'a mut Filling<'s, H::Error>,
    ) -> Self {
        Self { stream: stream.clone(), host, launcher, filling, passed_on: 0 }
    }

    /// Stops early if the sink closes or freezes. The fewer rows reach the sink, the longer the
    /// launches become. Returns the kernel's counters.
    pub fn drain(&mut self, supply: &mut SourceState<H::Error>) -> Result<Vec<u64>, H::Error> {
        let (slice, budget) = (self.filling.sink.slice_rows(), self.stream.gpu().budget());
        let affordable = budget.unreserved().max(self.stream.batch_bytes()) / CURSOR_BYTES;
        let (shortest, longest) = match self.filling.sink.launch_rows() {
            Some(rows) => (rows, rows),
            None => (slice, affordable.clamp(slice, MOST_SLICES_PER_LAUNCH * slice)),
        };
        let (mut count, mut start) = (shortest, Instant::now());
        while !(self.filling.sink.is_closed() || self.filling.sink.is_frozen)
            && let Some(work) = supply.next(count, &self.stream, self.host)?
        {
            let before = self.rows_made();
            match self.filling.sink.stage.sink {
                Sink::Output { order_columns: 0 } => self.output(&work)?,
                Sink::Output { .. } => self.output_in_order(&work)?,
                _ => supply.left = self.store(work, supply.fleeting_addresses())?,
            }
            let made = self.rows_made().saturating_sub(before);
            count = (count.saturating_mul(slice) / (2 * made + 1)).clamp(shortest, longest);

            if let Some(Chunk { memory, arrow_bytes, .. }) =
                supply.chunk.take_if(|_| supply.left.is_none())
            {
                let device_bytes = memory.len();
                self.filling.sink.keep_chunk(memory)?;
                let time = mem::replace(&mut start, Instant::now()).elapsed();
                self.host.report(Report::Uploaded { arrow_bytes, device_bytes, time });
            }
        }
        if supply.has_block || self.filling.sink.is_frozen {
            self.filling.sink.copy_state_strings()?;
        }
        Ok(self.launcher.counters()?)
    }

    /// Returns what is left if the sink freezes.
    fn store(&mut self, work: Work, fleeting: Range<u64>) -> Result<Option<Work>, H::Error> {
        let mut left = Some(work);
        while let Some(work) = left {
            self.filling.make_way(work.rows().len(), self.host)?;
            let first_new = self.filling.sink.rows.len();
            if self.filling.sink.is_frozen {
                return Ok(Some(work));
            }
            left = self.try_launch(work)??;
            self.pass_on()?;
            self.filling.sink.copy_strings(first_new, fleeting.clone())?;
        }
        Ok(None)
    }

    fn output(&mut self, whole: &Work) -> Result<(), H::Error> {
        let counters = self.launcher.counters()?;
        let Ok(mut left) = self.try_launch(whole.part(whole.rows()))? else {
            self.drop_output(&counters)?;
            return self.output_in_order(whole);
        };
        self.pass_on()?;
        while let Some(work) = left {
            left = self.try_launch(work)??;
            self.pass_on()?;
        }
        Ok(())
    }

    /// Output can be sorted only once all that comes from a range of source rows is there. If
    /// fan-out or long strings make that too much, it is dropped and made again from shorter ranges.
    ///
    /// So it is if an expression fails. The rows before the one at fault then go out first, and a
    /// LIMIT that they satisfy never sees the error.
    fn output_in_order(&mut self, whole: &Work) -> Result<(), H::Error> {
        let (mut rows, slice) = (whole.rows(), self.filling.sink.slice_rows());
        let mut step = rows.len();
        while !rows.is_empty() {
            let (end, counters) = (rows.end.min(rows.start + step), self.launcher.counters()?);
            let mut left = Ok(Some(whole.part(rows.start..end)));
            while let Ok(unfinished) = &mut left
                && let Some(work) =
                    unfinished.take_if(|_| step == 1 || self.filling.sink.rows.len() < slice)
            {
                left = self.try_launch(work)?;
            }
            let made = &self.filling.sink.rows;
            match left {
                Ok(None) if step == 1 || !made.is_worth_halving(&(0..made.len()))? => {
                    rows.start = end;
                    // A few heavy rows must not slow all that follow.
                    if step < rows.len() && self.output_is_light()? {
                        step *= RANGE_FACTOR;
                    }
                    self.pass_on()?;
                }
                Err(fault) if step == 1 => return Err(fault.into()),
                _ => {
                    self.drop_output(&counters)?;
                    step = step.div_ceil(RANGE_FACTOR);
                }
            }
        }
        Ok(())
    }

    /// Whether the next longer range would fit, with room to spare.
    fn output_is_light(&self) -> Result<bool> {
        let (sink, chunk_rows) = (&self.filling.sink, self.stream.gpu().properties().chunk_rows);
        Ok(2 * RANGE_FACTOR * sink.rows.len() < sink.slice_rows()
            && 2 * RANGE_FACTOR * sink.rows.text_bytes()? < chunk_bytes(chunk_rows))
    }

    fn drop_output(&mut self, earlier_counters: &[u64]) -> Result<()> {
        self.filling.sink.rows.clear();
        self.launcher.restore_counters(earlier_counters)
    }

    /// The inner error is an expression's, after which the device is still fit to go on.
    fn try_launch(&mut self, work: Work) -> Result<Result<Option<Work>>, H::Error> {
        let start = Instant::now();
        // SAFETY: launcher and sink belong to one stage, whose relations and chunk are alive.
        let left = unsafe { self.launcher.launch(&mut self.filling.sink, work) };
        self.host.report(Report::Launched(start.elapsed()));
        self.host.ensure_wanted()?;
        match left {
            Err(fault @ Error::Data(_)) => Ok(Err(fault)),
            left => Ok(Ok(left?)),
        }
    }

    fn pass_on(&mut self) -> Result<(), H::Error> {
        self.passed_on += self.filling.pass_on(self.host)?;
        Ok(())
    }

    fn rows_made(&self) -> usize {
        self.passed_on + self.filling.sink.rows.len()
    }
}
