//! The pipeline executor: sends a source through a kernel into a sink, a morsel at a time.

use std::mem;
use std::time::Instant;

use datafusion::error::Result;

use super::arena::Arenas;
use super::launcher::Launcher;
use super::run::Run;
use super::sink::{DynState, PartitionWriter, RowBuffer, Sink, SinkLimits, SinkState, SinkStatus};
use super::source::{Morsel, Source};
use crate::codegen::Kernel;
use crate::column::Chunk;
use crate::ir::Pipeline;

/// Each row of a launch needs room for a cursor, which is what bounds a morsel's growth.
const MAX_MORSEL_GROWTH: usize = 16;
/// Two cursors of a few loops: the one that is resumed, and the one that may be saved.
const CURSOR_BYTES: usize = 64;

/// Opens a sink for `execute_all`, and larger ones for as long as it overflows. `kernel` is any
/// of the sink's.
pub fn fill<'s>(
    run: &mut Run,
    sink: &'s dyn Sink,
    kernel: &Kernel,
    mut limits: SinkLimits,
    mut execute_all: impl FnMut(&mut Run, &mut dyn SinkState) -> Result<()>,
) -> Result<DynState<'s>> {
    let earlier_counts = run.row_counts.len();
    loop {
        // SAFETY: the kernel is this sink's.
        let mut state = unsafe { sink.open(run, kernel, limits) }?;
        execute_all(run, state.as_mut())?;
        if state.status() != SinkStatus::NeedsRestart {
            return Ok(state);
        }
        limits.restarts += 1;
        run.row_counts.truncate(earlier_counts);
    }
}

/// `kernel` is the pipeline's for this sink, and all that it reads must be on the device. If the
/// sink is full, a kernel that spills takes over where the last launch stopped.
pub fn execute(
    run: &mut Run,
    pipeline: &Pipeline,
    kernel: &Kernel,
    source: &mut dyn Source,
    sink: &mut dyn SinkState,
) -> Result<()> {
    let mut unfinished = None;
    if sink.status() == SinkStatus::NeedsInput {
        unfinished = drain(run, kernel, None, source, sink)?;
    }
    if let Some((pipeline, partitioner)) = sink.spill_target(pipeline) {
        let kernel = PartitionWriter::kernel(run.stream.gpu(), &pipeline);
        let mut writer = PartitionWriter::new(&run.stream, &pipeline, partitioner)?;
        drain(run, &kernel, unfinished, source, &mut writer)?;
    }
    Ok(())
}

/// Starts with the `unfinished` morsel, and returns the one during which the sink became full.
fn drain(
    run: &mut Run,
    kernel: &Kernel,
    mut unfinished: Option<Morsel>,
    source: &mut dyn Source,
    sink: &mut dyn SinkState,
) -> Result<Option<Morsel>> {
    let spare_bytes = run.stream.gpu().budget().unreserved().max(run.stream.working_memory());
    // Rows that find the arena full do their work again in each launch.
    let most = if kernel.makes_text { Arenas::morsel_rows(&run.stream) } else { usize::MAX };
    let mut launcher = Launcher::new(run, kernel)?;
    let shortest = sink.morsel_rows().min(most);
    let grown = shortest.saturating_mul(MAX_MORSEL_GROWTH).min(most);
    let longest = (spare_bytes / CURSOR_BYTES).clamp(shortest, grown);
    let (mut morsel_rows, mut start) = (shortest, Instant::now());
    while sink.status() == SinkStatus::NeedsInput {
        if unfinished.is_none() {
            unfinished = source.next(launcher.run, morsel_rows)?;
        }
        let Some(Morsel { work, chunk }) = unfinished.take() else { break };
        launcher.update_tier(work.len())?;
        let (before, mut rest) = (sink.rows().map(RowBuffer::rows_taken), Some(work));
        while let Some(work) = rest.take_if(|_| sink.status() != SinkStatus::Full) {
            // SAFETY: the kernel is this sink's, and the work is from its source.
            rest = unsafe { sink.consume(&mut launcher, work) }?;
            launcher.arenas.used.drain(..).try_for_each(|arena| sink.keep_chunk(arena))?;
        }
        if let Some(work) = rest {
            unfinished = Some(Morsel { work, chunk });
            break;
        }
        // The next morsel should fill about half of what the sink asked for.
        if let Some((before, after)) = before.zip(sink.rows().map(RowBuffer::rows_taken)) {
            let taken = after.saturating_sub(before);
            morsel_rows =
                (morsel_rows.saturating_mul(shortest) / (2 * taken + 1)).clamp(shortest, longest);
        }
        if let Some(Chunk { memory, arrow_bytes, uploaded_bytes, .. }) = chunk {
            sink.keep_chunk(memory)?;
            let time = mem::replace(&mut start, Instant::now()).elapsed();
            launcher.run.context.metrics.record_upload(arrow_bytes, uploaded_bytes, time);
        }
    }
    if launcher.run.reads_spilled_batch || unfinished.is_some() {
        sink.copy_strings()?;
    }
    let counts = launcher.counters()?;
    run.row_counts.extend(kernel.counted_operators.iter().copied().zip(counts));
    Ok(unfinished)
}
