//! An aggregate with no keys. Each thread accumulates on its own, and they merge at the end.

use datafusion::error::Result;

use super::states::GroupStates;
use crate::codegen::args::SinkArgs;
use crate::codegen::{Kernel, SinkCode};
use crate::device::{Buffer, Grid};
use crate::ir::{Pipeline, StateLayout};
use crate::runtime::launcher::{Launcher, SinkLaunch, Work, plain_grid};
use crate::runtime::run::{Relation, Run, StageResult};
use crate::runtime::sink::interface::{DynState, Sink, SinkLimits, SinkState};
use crate::runtime::tier::Tier;

pub struct Ungrouped<'a>(pub &'a StateLayout);

impl Sink for Ungrouped<'_> {
    fn name(&self) -> &'static str {
        "one group"
    }

    fn code(&self, _: &Pipeline) -> SinkCode<'_> {
        SinkCode::Aggregate(self.0, 0)
    }

    fn static_kernels(&self) -> Vec<String> {
        GroupStates::text_source(self.0).into_iter().collect()
    }

    unsafe fn open(&self, run: &Run, kernel: &Kernel, _: SinkLimits) -> Result<DynState<'_>> {
        let mut states = GroupStates::new(&run.stream, self.0)?;
        // SAFETY: the caller's promise.
        unsafe { states.grow(1, 0, &Tier::for_rows(run, kernel, 0)?) }?;
        Ok(Box::new(UngroupedState(states)))
    }
}

struct UngroupedState<'a>(GroupStates<'a>);

impl SinkState for UngroupedState<'_> {
    unsafe fn consume(&mut self, launcher: &mut Launcher, work: Work) -> Result<Option<Work>> {
        let (groups, shared_bytes) = self.0.args(1);
        let grid = Grid { shared_bytes, ..plain_grid(&launcher.run.stream, work.len()) };
        let target = SinkLaunch::new(SinkArgs { groups, ..SinkArgs::default() }, grid);
        // SAFETY: the caller's promise, and the one state exists.
        Ok(unsafe { launcher.launch(target, work) }?.rest)
    }

    fn keep_chunk(&mut self, chunk: Buffer) -> Result<()> {
        self.0.keep_chunk(chunk, 1)
    }

    fn copy_strings(&mut self) -> Result<()> {
        self.0.copy_strings(1)
    }

    fn finish(self: Box<Self>, _: &mut Run) -> Result<StageResult> {
        Ok(StageResult::OnDevice(self.0.finish(Relation { len: 1, ..Relation::default() })))
    }
}
