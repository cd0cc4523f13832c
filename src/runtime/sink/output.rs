//! Sends rows to the host as the region's result, after each launch.

use std::ops::Range;

use datafusion::error::{DataFusionError, Result};

use super::interface::{DynState, Sink, SinkLimits, SinkState, SpilledInput};
use super::row_buffer::{RowBuffer, append_code, text_source};
use crate::codegen::{Kernel, SinkCode};
use crate::column::{chunk_bytes, download, download_pinned};
use crate::ir::{Pipeline, PipelineStage};
use crate::runtime::launcher::{Launcher, Work};
use crate::runtime::run::Run;

/// Ranges of source rows for output in order shrink and grow by this.
const RANGE_FACTOR: usize = 4;
/// Without their strings. Small downloads would spend their time in waits. Large ones would leave the
/// cores idle, which make batches of one while the next is under way.
const MAX_DOWNLOAD_BYTES: usize = 48 << 20;
const MAX_DOWNLOAD_ROWS: usize = 1 << 19;

pub struct Output<'a> {
    pub stage: &'a PipelineStage,
    pub order_columns: usize,
}

impl Sink for Output<'_> {
    fn name(&self) -> &'static str {
        "host"
    }

    fn code(&self, pipeline: &Pipeline) -> SinkCode<'_> {
        append_code(pipeline, self.stage.pipelines.len() == 1)
    }

    fn static_kernels(&self) -> Vec<String> {
        text_source(self.stage).into_iter().collect()
    }

    fn spilled_input(&self) -> SpilledInput {
        SpilledInput::SortedOnHost(self.order_columns)
    }

    unsafe fn open(&self, run: &Run, _: &Kernel, _: SinkLimits) -> Result<DynState<'_>> {
        let rows = RowBuffer::new(&run.stream, &self.stage.types(), 0)?;
        Ok(Box::new(OutputState { rows, order_columns: self.order_columns }))
    }
}

struct OutputState {
    rows: RowBuffer,
    order_columns: usize,
}

impl SinkState for OutputState {
    unsafe fn consume(&mut self, launcher: &mut Launcher, work: Work) -> Result<Option<Work>> {
        if self.order_columns > 0 {
            // SAFETY: the caller's promise.
            return unsafe { self.consume_in_order(launcher, &work) }.map(|()| None);
        }
        let counters = launcher.counters()?;
        // SAFETY: here and below, the caller's promise.
        let mut rest = match unsafe { self.rows.append(launcher, work.with_rows(work.rows())) } {
            Err(DataFusionError::ArrowError(..)) => {
                launcher.restore_counters(&counters)?;
                return unsafe { self.consume_in_order(launcher, &work) }.map(|()| None);
            }
            rest => rest?,
        };
        self.flush(launcher)?;
        while let Some(work) = rest {
            rest = unsafe { self.rows.append(launcher, work) }?;
            self.flush(launcher)?;
        }
        Ok(None)
    }

    fn rows(&self) -> Option<&RowBuffer> {
        Some(&self.rows)
    }
}

impl OutputState {
    /// Output can be sorted only once all that comes from a range of source rows is there. If
    /// fan-out or long strings make that too much, it is dropped and made again from shorter ranges.
    ///
    /// So it is if an expression fails. The rows before the one at fault then go out first, and a
    /// LIMIT that they satisfy never sees the error.
    ///
    /// # Safety
    /// As for [`SinkState::consume`].
    unsafe fn consume_in_order(&mut self, launcher: &mut Launcher, whole: &Work) -> Result<()> {
        let (mut rows, mut step) = (whole.rows(), whole.len());
        while !rows.is_empty() {
            let (end, counters) = (rows.end.min(rows.start + step), launcher.counters()?);
            let mut rest = Ok(Some(whole.with_rows(rows.start..end)));
            while let Ok(unfinished) = &mut rest
                && let Some(work) = unfinished.take_if(|_| step == 1 || self.may_go_on(launcher))
            {
                // SAFETY: the caller's promise.
                rest = unsafe { self.rows.append(launcher, work) };
            }
            match rest {
                Ok(None)
                    if step == 1 || !self.rows.store.is_worth_halving(&(0..self.rows.len()))? =>
                {
                    rows.start = end;
                    // A few heavy rows must not slow all that follow.
                    if step < rows.len() && self.has_room_for_longer_range()? {
                        step *= RANGE_FACTOR;
                    }
                    self.flush(launcher)?;
                }
                Err(error) if step == 1 || !matches!(error, DataFusionError::ArrowError(..)) => {
                    return Err(error);
                }
                _ => {
                    self.rows.store.clear();
                    launcher.arenas.used.clear();
                    launcher.restore_counters(&counters)?;
                    step = step.div_ceil(RANGE_FACTOR);
                }
            }
        }
        Ok(())
    }

    fn may_go_on(&self, launcher: &Launcher) -> bool {
        self.rows.len() < self.rows.buffer_rows() && !launcher.arenas.are_many()
    }

    fn has_room_for_longer_range(&self) -> Result<bool> {
        let chunk_rows = self.rows.stream.gpu().properties().chunk_rows;
        Ok(2 * RANGE_FACTOR * self.rows.len() < self.rows.buffer_rows()
            && 2 * RANGE_FACTOR * self.rows.store.text_bytes()? < chunk_bytes(chunk_rows))
    }

    fn flush(&mut self, launcher: &mut Launcher) -> Result<()> {
        if self.rows.len() > 0 {
            self.emit(launcher.run, 0..self.rows.len())?;
        }
        launcher.arenas.used.clear();
        self.rows.clear_for_more()
    }

    /// Many rows or long strings go a half at a time, but rows that are yet to be sorted must go together.
    fn emit(&mut self, run: &mut Run, rows: Range<usize>) -> Result<()> {
        let may_split = self.order_columns == 0;
        let max_rows = (MAX_DOWNLOAD_BYTES / self.rows.row_bytes()).clamp(1, MAX_DOWNLOAD_ROWS);
        let is_long = rows.len() > max_rows;
        // Several batches are copies of their rows, so the pinned memory is soon free again.
        let is_copied = rows.len() > run.context.task.session_config().batch_size();
        if may_split
            && is_copied
            && !is_long
            && let Some(rows) = self.rows.download_packed(run.context, rows.clone())?
        {
            return run.stream.block_on_host(|| run.context.emit(rows));
        }
        if may_split && (is_long || self.rows.store.is_worth_halving(&rows)?) {
            let middle = rows.start.midpoint(rows.end);
            self.emit(run, rows.start..middle)?;
            return self.emit(run, middle..rows.end);
        }
        let method = if is_copied { download_pinned } else { download };
        let rows =
            self.rows.download(run.context, method, rows)?.sorted_by_last(self.order_columns);
        run.stream.block_on_host(|| run.context.emit(rows))
    }
}
