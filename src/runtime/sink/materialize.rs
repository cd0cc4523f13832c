//! Stores rows on the device, for a stage that is no pipeline to take. It does not spill. The rows
//! of a lone pipeline that drops none keep their order.

use datafusion::error::Result;

use super::interface::{DynState, Sink, SinkLimits, SinkState, SinkStatus};
use super::row_buffer::{RowBuffer, append_code, text_source};
use crate::codegen::{Kernel, SinkCode};
use crate::ir::{Pipeline, PipelineStage, Source};
use crate::runtime::launcher::{Launcher, Work};
use crate::runtime::run::{Run, StageResult};

#[derive(Clone, Copy)]
pub struct Materialize<'a> {
    pub stage: &'a PipelineStage,
    /// With this many rows, it needs no more.
    pub enough: usize,
    /// Whether it then still takes the rest of the morsel, which may have earlier source rows.
    pub ends_morsels: bool,
}

impl Sink for Materialize<'_> {
    fn name(&self) -> &'static str {
        "stored rows"
    }

    fn code(&self, pipeline: &Pipeline) -> SinkCode<'_> {
        append_code(pipeline, self.stage.pipelines.len() == 1)
    }

    fn static_kernels(&self) -> Vec<String> {
        text_source(self.stage).into_iter().collect()
    }

    unsafe fn open(&self, run: &Run, _: &Kernel, _: SinkLimits) -> Result<DynState<'_>> {
        let mut rows = RowBuffer::new(&run.stream, &self.stage.types(), 0)?;
        // Growing would copy them.
        let known = self.stage.pipelines.iter().filter(|it| it.is_row_for_row()).map(|it| match it
            .source
        {
            Source::Cached(rows) => rows,
            Source::Stage(id) if !run.is_spilled(id) => run.relation(id).len,
            _ => 0,
        });
        rows.store.reserve(known.sum::<usize>().min(self.enough))?;
        Ok(Box::new(MaterializeState { sink: *self, rows }))
    }
}

struct MaterializeState<'a> {
    sink: Materialize<'a>,
    rows: RowBuffer,
}

impl SinkState for MaterializeState<'_> {
    unsafe fn consume(&mut self, launcher: &mut Launcher, work: Work) -> Result<Option<Work>> {
        let (first_new, strings) = (self.rows.len(), launcher.transient_strings(&work));
        // SAFETY: the caller's promise.
        let rest = unsafe { self.rows.append(launcher, work) }?;
        self.rows.copy_strings(first_new, &strings)?;
        Ok(rest.filter(|_| self.sink.ends_morsels || self.status() == SinkStatus::NeedsInput))
    }

    fn rows(&self) -> Option<&RowBuffer> {
        Some(&self.rows)
    }

    fn status(&self) -> SinkStatus {
        if self.rows.len() < self.sink.enough {
            SinkStatus::NeedsInput
        } else {
            SinkStatus::Finished
        }
    }

    fn finish(self: Box<Self>, _: &mut Run) -> Result<StageResult> {
        self.rows.into_relation().map(StageResult::OnDevice)
    }
}
