//! Stores rows on the device, for a stage that is no pipeline to take. It does not spill. The rows
//! of a lone pipeline that drops none keep their order.

use datafusion::error::Result;

use super::interface::{DynState, Sink, SinkLimits, SinkState};
use super::row_buffer::{RowBuffer, append_code, text_source};
use crate::codegen::{Kernel, SinkCode};
use crate::ir::{Pipeline, PipelineStage, Source};
use crate::runtime::launcher::{Launcher, Work};
use crate::runtime::run::{Run, StageResult};

pub struct Materialize<'a>(pub &'a PipelineStage);

impl Sink for Materialize<'_> {
    fn name(&self) -> &'static str {
        "stored rows"
    }

    fn code(&self, pipeline: &Pipeline) -> SinkCode<'_> {
        append_code(pipeline, self.0.pipelines.len() == 1)
    }

    fn static_kernels(&self) -> Vec<String> {
        text_source(self.0).into_iter().collect()
    }

    unsafe fn open(&self, run: &Run, _: &Kernel, _: SinkLimits) -> Result<DynState<'_>> {
        let mut rows = RowBuffer::new(&run.stream, &self.0.types(), 0)?;
        // Growing would copy them.
        let known =
            self.0.pipelines.iter().filter(|it| it.is_row_for_row()).map(|it| match it.source {
                Source::Cached(rows) => rows,
                Source::Stage(id) if !run.is_spilled(id) => run.relation(id).len,
                _ => 0,
            });
        rows.store.reserve(known.sum())?;
        Ok(Box::new(MaterializeState(rows)))
    }
}

struct MaterializeState(RowBuffer);

impl SinkState for MaterializeState {
    unsafe fn consume(&mut self, launcher: &mut Launcher, work: Work) -> Result<Option<Work>> {
        let (first_new, strings) = (self.0.len(), launcher.transient_strings(&work));
        // SAFETY: the caller's promise.
        let rest = unsafe { self.0.append(launcher, work) }?;
        self.0.copy_strings(first_new, &strings)?;
        Ok(rest)
    }

    fn rows(&self) -> Option<&RowBuffer> {
        Some(&self.0)
    }

    fn finish(self: Box<Self>, _: &mut Run) -> Result<StageResult> {
        self.0.into_relation().map(StageResult::OnDevice)
    }
}
