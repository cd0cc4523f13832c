//! What the pipeline executor asks of a sink.

use datafusion::error::Result;

use super::row_buffer::{BUFFERS_PER_SPILL_BATCH, RowBuffer};
use crate::codegen::{Kernel, SinkCode, generate};
use crate::device::{Buffer, Gpu, Stream};
use crate::ir::Pipeline;
use crate::runtime::launcher::{Launcher, Work};
use crate::runtime::partition::Partitioner;
use crate::runtime::run::{Relation, Run, StageResult};

/// A sink as it is planned.
pub trait Sink {
    /// For `EXPLAIN ANALYZE`.
    fn name(&self) -> &'static str;

    /// Its part of a pipeline's kernel.
    fn code(&self, pipeline: &Pipeline) -> SinkCode<'_>;

    /// The sources of the other kernels that it launches.
    fn static_kernels(&self) -> Vec<String> {
        Vec::new()
    }

    fn may_restart(&self) -> bool {
        false
    }

    fn spilled_input(&self) -> SpilledInput {
        SpilledInput::InBatches
    }

    /// # Safety
    /// `kernel` came from this sink's [`Self::kernel`].
    unsafe fn open(&self, run: &Run, kernel: &Kernel, limits: SinkLimits) -> Result<DynState<'_>>;

    fn kernel(&self, gpu: &Gpu, pipeline: &Pipeline) -> Kernel {
        generate(gpu, pipeline, self.code(pipeline))
    }
}

/// What becomes of a sink's pipeline if it reads a stage that has spilled.
#[derive(PartialEq)]
pub enum SpilledInput {
    /// It runs on each batch in turn.
    InBatches,
    /// The same, and the host then sorts its rows by this many last columns, or by its order.
    SortedOnHost(usize),
    /// The whole stage is left out, since it only saves later work.
    Skipped,
}

pub type DynState<'a> = Box<dyn SinkState + 'a>;

/// A sink while it fills.
pub trait SinkState {
    /// Launches the pipeline's kernel, and returns what is left of `work`. It is called again with
    /// that, unless it is full.
    ///
    /// # Safety
    /// The kernel was generated for this sink, and the work's rows exist in its source.
    unsafe fn consume(&mut self, launcher: &mut Launcher, work: Work) -> Result<Option<Work>>;

    /// The rows or groups, if it stores them. When few source rows get there, its morsels grow.
    fn rows(&self) -> Option<&RowBuffer> {
        None
    }

    /// How many source rows it would like at a time.
    fn morsel_rows(&self) -> usize {
        self.rows().map_or(usize::MAX, RowBuffer::buffer_rows)
    }

    fn status(&self) -> SinkStatus {
        SinkStatus::NeedsInput
    }

    /// Takes over a chunk that has been consumed, or an arena, in case its states point into it.
    fn keep_chunk(&mut self, _chunk: Buffer) -> Result<()> {
        Ok(())
    }

    /// Copies the strings that its states point to into memory of its own.
    fn copy_strings(&mut self) -> Result<()> {
        Ok(())
    }

    /// Once it is full: `pipeline` with a last column to partition by, and the partitioner that
    /// takes its rows.
    fn spill_target(&mut self, _pipeline: &Pipeline) -> Option<(Pipeline, &mut Partitioner)> {
        None
    }

    fn finish(self: Box<Self>, _run: &mut Run) -> Result<StageResult> {
        Ok(StageResult::OnDevice(Relation::default()))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum SinkStatus {
    NeedsInput,
    /// It has no room for more groups, so further rows must be spilled.
    Full,
    /// More input would be wasted.
    Finished,
    /// It has lost rows, so the stage must start again with a larger one.
    NeedsRestart,
}

/// A stage this many times smaller than a batch of spilled rows is not worth spilling.
const SMALL_STAGES_PER_SPILL_BATCH: usize = 16;

#[derive(Clone, Copy)]
pub struct SinkLimits {
    /// What its rows or groups may take even if no memory is spare.
    pub guaranteed_bytes: usize,
    /// No more rows than this will reach it.
    pub max_rows: usize,
    pub restarts: u32,
    /// How many times its rows have been partitioned by their hash.
    pub level: u32,
}

impl SinkLimits {
    pub const UNLIMITED: Self =
        Self { guaranteed_bytes: usize::MAX, max_rows: usize::MAX, restarts: 0, level: 0 };

    pub fn for_stage(stream: &Stream) -> Self {
        let guaranteed_bytes = stream.working_memory() / SMALL_STAGES_PER_SPILL_BATCH;
        Self { guaranteed_bytes, ..Self::UNLIMITED }
    }

    /// For the groups of one spill partition.
    pub fn for_partition(stream: &Stream, rows: usize, level: u32) -> Self {
        let guaranteed_bytes = stream.working_memory() / BUFFERS_PER_SPILL_BATCH;
        Self { guaranteed_bytes, max_rows: rows, restarts: 0, level }
    }
}
