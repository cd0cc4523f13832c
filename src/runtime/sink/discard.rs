//! Drops the rows of pipelines that run only for their effects on scratch memory.

use datafusion::error::Result;

use super::interface::{DynState, Sink, SinkLimits, SinkState, SpilledInput};
use crate::codegen::args::SinkArgs;
use crate::codegen::{Kernel, SinkCode};
use crate::ir::Pipeline;
use crate::runtime::launcher::{Launcher, SinkLaunch, Work, plain_grid};
use crate::runtime::run::Run;

#[derive(Clone, Copy)]
pub struct Discard {
    pub is_optional: bool,
}

impl Sink for Discard {
    fn name(&self) -> &'static str {
        "bitmaps and arrays"
    }

    fn code(&self, _: &Pipeline) -> SinkCode<'_> {
        SinkCode::Discard
    }

    fn spilled_input(&self) -> SpilledInput {
        if self.is_optional { SpilledInput::Skipped } else { SpilledInput::InBatches }
    }

    unsafe fn open(&self, _: &Run, _: &Kernel, _: SinkLimits) -> Result<DynState<'_>> {
        Ok(Box::new(*self))
    }
}

impl SinkState for Discard {
    unsafe fn consume(&mut self, launcher: &mut Launcher, work: Work) -> Result<Option<Work>> {
        let target =
            SinkLaunch::new(SinkArgs::default(), plain_grid(&launcher.run.stream, work.len()));
        // SAFETY: the caller's promise, and the kernel writes nothing to a sink.
        Ok(unsafe { launcher.launch(target, work) }?.rest)
    }
}
