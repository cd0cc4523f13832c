//! The state of one run of a program: its stream, and what its stages have left for later ones.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use datafusion::error::Result;

use super::gpu_kernels::GpuKernels;
use super::host::ExecutionContext;
use super::partition::{SpillPartition, SpilledBuild};
use crate::codegen::args::JoinArgs;
use crate::column::RowStore;
use crate::column::args::MaterializedColumn;
use crate::device::{Buffer, Stream};
use crate::ir::{Program, ScratchId, StageId};
use crate::table::RawMultimap;

pub enum StageResult {
    OnDevice(Relation),
    /// A join's build side, all of which is on the host.
    SpilledBuild(SpilledBuild),
    SpilledGroups(SpilledGroups),
}

/// What a finished stage leaves on the device.
#[derive(Default)]
pub struct Relation {
    pub len: usize,
    pub columns: Vec<MaterializedColumn>,
    /// The memory of its first columns.
    pub rows: Option<RowStore>,
    /// What its strings point into.
    pub heaps: Vec<Buffer>,
    /// Any other memory that `columns` or `join` point into.
    pub buffers: Vec<Buffer>,
    /// The fields from here on are set for a join's build side.
    pub join: JoinArgs,
    pub matched: Option<Buffer>,
    pub index: Option<RawMultimap>,
}

/// The groups of an aggregate that had room, and the input rows of the others.
#[derive(Default)]
pub struct SpilledGroups {
    pub finished: Option<Relation>,
    pub partitions: Vec<SpillPartition>,
}

/// Reads one batch of a spilled stage.
pub type Visit<'v> = &'v mut dyn FnMut(&mut Run) -> Result<()>;

pub struct Run<'a> {
    pub context: &'a mut ExecutionContext,
    pub stream: Stream,
    pub program: &'a Program,
    pub kernels: GpuKernels,
    /// By source, of the kernels that were not ready.
    pub compile_times: HashMap<&'a str, Duration>,
    /// By stage; `None` once nothing more reads it.
    pub results: Vec<Option<StageResult>>,
    /// By stage: whether it is a build side that no key can match.
    pub matches_nothing: Vec<bool>,
    /// The program's scratch memory, and after it any that spilling adds.
    pub scratch: Vec<Option<Buffer>>,
    /// The bytes of stored strings. Later stages point into them too, so they stay to the end.
    pub heaps: Vec<Buffer>,
    /// Whether a batch stands in for a spilled stage. Its strings will be freed after the visit.
    pub reads_spilled_batch: bool,
    /// Whether the present stage may have to read its sources again.
    pub may_restart: bool,
    /// The present stage's row counts, each with its operator.
    pub row_counts: Vec<(usize, u64)>,
}

impl<'a> Run<'a> {
    pub fn new(context: &'a mut ExecutionContext, stream: Stream, program: &'a Program) -> Self {
        Self {
            context,
            stream,
            program,
            kernels: GpuKernels::default(),
            compile_times: HashMap::new(),
            results: Vec::new(),
            matches_nothing: Vec::new(),
            scratch: program.scratch.iter().map(|_| None).collect(),
            heaps: Vec::new(),
            reads_spilled_batch: false,
            may_restart: false,
            row_counts: Vec::new(),
        }
    }

    pub fn push_result(&mut self, mut result: StageResult) {
        self.matches_nothing.push(match &mut result {
            StageResult::OnDevice(relation) => {
                self.heaps.append(&mut relation.heaps);
                relation.index.as_ref().is_some_and(RawMultimap::is_empty)
            }
            StageResult::SpilledBuild(build) => !build.has_key,
            StageResult::SpilledGroups(_) => false,
        });
        self.results.push(Some(result));
    }

    /// Frees all other results and scratch memory.
    pub fn retain(&mut self, stages: &[StageId], scratch: &[ScratchId]) {
        for (id, result) in self.results.iter_mut().enumerate() {
            result.take_if(|_| !stages.contains(&id));
        }
        for (id, buffer) in self.scratch.iter_mut().enumerate() {
            buffer.take_if(|_| !scratch.contains(&id));
        }
    }

    pub fn relation(&self, id: StageId) -> &Relation {
        let Some(StageResult::OnDevice(relation)) = &self.results[id] else {
            unreachable!("what a kernel reads is kept, and on the device")
        };
        relation
    }

    pub fn is_spilled(&self, id: StageId) -> bool {
        matches!(
            self.results[id],
            Some(StageResult::SpilledBuild(_) | StageResult::SpilledGroups(_))
        )
    }

    /// Lets `batch` stand in for a spilled stage during `visit`, and then returns it.
    pub fn visit_batch(&mut self, id: StageId, batch: Relation, visit: Visit) -> Result<Relation> {
        let lasting_heaps = self.heaps.len();
        (self.results[id], self.reads_spilled_batch) = (Some(StageResult::OnDevice(batch)), true);
        visit(self)?;
        self.reads_spilled_batch = false;
        self.heaps.truncate(lasting_heaps);
        let Some(StageResult::OnDevice(batch)) = self.results[id].take() else {
            unreachable!("nothing is released within a stage")
        };
        Ok(batch)
    }

    pub fn allocate_scratch(&mut self, id: ScratchId) -> Result<()> {
        if self.scratch[id].is_none() {
            let wanted = &self.program.scratch[id];
            let buffer = self.scratch[id].insert(Buffer::new(&self.stream, wanted.bytes)?);
            wanted.fill.map(|byte| buffer.fill(byte)).transpose()?;
        }
        Ok(())
    }

    /// Has `EXPLAIN ANALYZE` list some work among the pipelines.
    pub fn timed<T>(
        &mut self,
        name: &str,
        work: impl FnOnce(&Self) -> crate::Result<T>,
    ) -> Result<T> {
        self.context.metrics.start_pipeline(name.into());
        let (start, result) = (Instant::now(), work(self)?);
        self.stream.synchronize()?;
        self.context.metrics.record_kernels(0, start.elapsed());
        self.context.check_cancelled().map(|()| result)
    }

    pub fn record_peak_memory(&self) {
        self.context.metrics.record_peak_memory(self.stream.take_peak_memory());
    }
}

/// Resident columns are freed on other streams, so no kernel may outlast the program's hold on them.
impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.stream.synchronize_or_log();
        self.context.metrics.bytes_overflowed.add(self.stream.overflowed_bytes());
    }
}
