//! An aggregate with any keys. A hash table numbers the groups as they come, and their keys are
//! stored as rows.
//!
//! With no room for more groups it is full, and the rest of its input goes to the host. In the end
//! it takes from there the rows of its own groups, and partitions the others by their keys' hash.
//! So each group is whole in one place, and no function needs a way to merge states.

use datafusion::error::Result;

use super::states::GroupStates;
use crate::codegen::args::{GroupArgs, SinkArgs};
use crate::codegen::{Kernel, SinkCode};
use crate::column::Type;
use crate::device::{Buffer, Grid};
use crate::functions::intrinsics::HASH_WITH_NULLS;
use crate::ir::{Expr, Pipeline, PipelineStage, StateLayout};
use crate::runtime::host::ExecutionContext;
use crate::runtime::launcher::{Launcher, SinkLaunch, Work, grid};
use crate::runtime::partition::{FAN_OUT, Partitioner, Partitioning, SpillPartition};
use crate::runtime::run::{Run, SpilledGroups, StageResult};
use crate::runtime::sink::interface::{DynState, Sink, SinkLimits, SinkState, SinkStatus};
use crate::runtime::sink::row_buffer::{RowBuffer, text_source};
use crate::table::{Layout, RawTable};

/// A group's place in the hash table.
const TABLE_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub struct NumberedGroups<'a> {
    pub stage: &'a PipelineStage,
    pub state: &'a StateLayout,
}

impl Sink for NumberedGroups<'_> {
    fn name(&self) -> &'static str {
        "numbered groups"
    }

    fn code(&self, _: &Pipeline) -> SinkCode<'_> {
        SinkCode::Aggregate(self.state, self.stage.columns.len())
    }

    fn static_kernels(&self) -> Vec<String> {
        let texts = text_source(self.stage).or_else(|| GroupStates::text_source(self.state));
        [Layout::numbers().access_source()].into_iter().chain(texts).collect()
    }

    unsafe fn open(&self, run: &Run, _: &Kernel, limits: SinkLimits) -> Result<DynState<'_>> {
        Ok(Box::new(NumberedState {
            sink: *self,
            limits,
            keys: RowBuffer::new(&run.stream, &self.stage.types(), self.state.bytes + TABLE_BYTES)?,
            table: RawTable::new(&run.stream, Layout::numbers(), 0)?,
            states: GroupStates::new(&run.stream, self.state)?,
            spilled: None,
        }))
    }
}

struct NumberedState<'a> {
    sink: NumberedGroups<'a>,
    limits: SinkLimits,
    keys: RowBuffer,
    /// From a key's hash to its group.
    table: RawTable,
    states: GroupStates<'a>,
    /// Set once it is full.
    spilled: Option<Partitioner>,
}

impl SinkState for NumberedState<'_> {
    unsafe fn consume(&mut self, launcher: &mut Launcher, work: Work) -> Result<Option<Work>> {
        if self.is_outgrown(work.len()) {
            self.spilled = Some(self.partitioner(launcher.run.context, 1));
            return Ok(Some(work));
        }
        let (first_new, strings) = (self.keys.len(), launcher.transient_strings(&work));
        let (grid, overshoot) = (self.grid(work.len()), self.overshoot(work.len()));
        self.keys.make_room(work.len().min(self.keys.buffer_rows()) + overshoot, 1 + overshoot)?;
        let limit = self.keys.store.capacity() - overshoot;
        // SAFETY: the caller's promise, and there is room for all that may pass the limit.
        let rest = unsafe { self.launch(launcher, work, grid, limit) }?;
        self.keys.copy_strings(first_new, &strings)?;
        Ok(rest)
    }

    fn rows(&self) -> Option<&RowBuffer> {
        Some(&self.keys)
    }

    fn status(&self) -> SinkStatus {
        match (self.sink.state.soft_limit, &self.spilled) {
            (_, Some(_)) => SinkStatus::Full,
            (Some(enough), _) if self.keys.len() >= enough => SinkStatus::Finished,
            _ => SinkStatus::NeedsInput,
        }
    }

    fn keep_chunk(&mut self, chunk: Buffer) -> Result<()> {
        self.states.keep_chunk(chunk, self.keys.len())
    }

    fn copy_strings(&mut self) -> Result<()> {
        self.states.copy_strings(self.keys.len())
    }

    fn spill_target(&mut self, pipeline: &Pipeline) -> Option<(Pipeline, &mut Partitioner)> {
        let (partitioner, mut keyed) = (self.spilled.as_mut()?, pipeline.clone());
        let keys = &pipeline.columns[..self.sink.stage.columns.len()];
        keyed.columns.push(Expr::call(&HASH_WITH_NULLS, Type::U32, keys));
        Some((keyed, partitioner))
    }

    fn finish(mut self: Box<Self>, run: &mut Run) -> Result<StageResult> {
        let Some(spilled) = self.spilled.take() else {
            return Ok(StageResult::OnDevice(self.states.finish(self.keys.into_relation()?)));
        };
        let rows = spilled.finish(run.context)?.remove(0);
        let partitions = self.take_own_rows(run, rows)?;
        let finished = Some(self.states.finish(self.keys.into_relation()?));
        Ok(StageResult::SpilledGroups(SpilledGroups { finished, partitions }))
    }
}

impl NumberedState<'_> {
    fn grid(&self, rows: usize) -> Grid {
        let threads = self.keys.stream.gpu().properties().aggregate_threads;
        grid(&self.keys.stream, threads, rows, rows.min(self.keys.buffer_rows()))
    }

    /// How far a launch may pass its limit: every thread may find it not reached, and start a group.
    fn overshoot(&self, rows: usize) -> usize {
        let grid = self.grid(rows);
        rows.min(grid.blocks * grid.block_threads)
    }

    fn is_outgrown(&self, count: usize) -> bool {
        let (keys, guaranteed) = (&self.keys, self.limits.guaranteed_bytes);
        let heaps = keys.heap_bytes() + self.states.text_bytes();
        // The first pipelines may give default groups, which cannot be spilled.
        if keys.len() * keys.row_bytes() + heaps <= guaranteed
            || keys.len() < self.sink.stage.pipelines.len()
        {
            return false;
        }
        let (spare, overshoot) = (keys.stream.gpu().budget().unreserved(), self.overshoot(count));
        let is_full = keys.len() + overshoot >= keys.store.capacity();
        let can_grow = keys.growth_bytes(count.min(keys.buffer_rows()) + overshoot) < spare;
        // The states' strings are copied now and then, even once it is full.
        is_full && !can_grow || heaps > guaranteed && 2 * self.states.text_bytes() >= spare
    }

    /// # Safety
    /// As for [`SinkState::consume`], and the keys have room for every group that may be started.
    unsafe fn launch(
        &mut self,
        launcher: &mut Launcher,
        work: Work,
        grid: Grid,
        limit: usize,
    ) -> Result<Option<Work>> {
        let (len, capacity) = (self.keys.len(), self.keys.store.capacity());
        if capacity > self.states.capacity() {
            self.table.reserve(capacity)?;
            // SAFETY: the caller's promise.
            unsafe { self.states.grow(capacity, len, &launcher.tier) }?;
        }
        let (groups, shared_bytes) = self.states.args(len);
        let groups = GroupArgs { table: self.table.uncapped(), ..groups };
        let args = SinkArgs { groups, ..self.keys.args(limit) };
        // SAFETY: the caller's promise. The kernel wrote the keys of every group that it numbered.
        unsafe {
            let launched =
                launcher.launch(SinkLaunch::new(args, Grid { shared_bytes, ..grid }), work)?;
            self.keys.store.set_len(launched.len.min(capacity));
            Ok(launched.rest)
        }
    }

    /// Accumulates those of the spilled `rows` that belong to its groups, and returns the others.
    fn take_own_rows(
        &mut self,
        run: &mut Run,
        rows: SpillPartition,
    ) -> Result<Vec<SpillPartition>> {
        let (gpu, pipeline) = (run.stream.gpu().clone(), self.sink.stage.reloading_pipeline());
        let kernel = self.sink.kernel(&gpu, &pipeline);
        let mut others = self.partitioner(run.context, FAN_OUT);
        let mut launcher = Launcher::new(run, &kernel)?;
        for upload in rows.upload(&gpu, &pipeline.columns, Vec::new())? {
            let (upload, stream) = (upload?, &self.keys.stream);
            let chunk = upload.chunk.move_to(stream)?;
            let grid = grid(stream, gpu.properties().aggregate_threads, chunk.rows, chunk.rows);
            // SAFETY: the kernel is this sink's and reads only the chunk. At limit 0 no group starts.
            let rest = unsafe { self.launch(&mut launcher, Work::in_chunk(&chunk, 0), grid, 0) }?;
            self.keep_chunk(chunk.memory)?;
            if let Some(rest) = rest {
                others.push_selected(upload.batches, rest.suspended_rows()?)?;
            }
        }
        others.finish(run.context)
    }

    fn partitioner(&self, context: &ExecutionContext, count: usize) -> Partitioner {
        Partitioner::new(context, count, Partitioning::Hash { level: self.limits.level })
    }
}
