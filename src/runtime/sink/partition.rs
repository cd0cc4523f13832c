//! Spills a pipeline's rows to a partitioner. No stage is planned with this sink: spilling puts it
//! in the place of one that has no room.

use std::ops::Range;

use datafusion::error::Result;

use super::interface::SinkState;
use super::row_buffer::{RowBuffer, append_code};
use crate::codegen::{Kernel, generate};
use crate::device::{Gpu, Stream};
use crate::ir::Pipeline;
use crate::runtime::launcher::{Launcher, Work};
use crate::runtime::partition::Partitioner;
use crate::runtime::run::Run;

pub struct PartitionWriter<'a> {
    rows: RowBuffer,
    partitioner: &'a mut Partitioner,
}

impl<'a> PartitionWriter<'a> {
    pub fn kernel(gpu: &Gpu, pipeline: &Pipeline) -> Kernel {
        generate(gpu, pipeline, append_code(pipeline, false))
    }

    pub fn new(
        stream: &Stream,
        pipeline: &Pipeline,
        partitioner: &'a mut Partitioner,
    ) -> Result<Self> {
        let types = Vec::from_iter(pipeline.columns.iter().map(|column| column.ty));
        Ok(Self { rows: RowBuffer::new(stream, &types, 0)?, partitioner })
    }
}

impl SinkState for PartitionWriter<'_> {
    unsafe fn consume(
        &mut self,
        run: &mut Run,
        launcher: &mut Launcher,
        work: Work,
        _: Range<u64>,
    ) -> Result<Option<Work>> {
        let mut rest = Some(work);
        while let Some(work) = rest {
            // SAFETY: the caller's promise.
            rest = unsafe { self.rows.append(run.context, launcher, work) }?;
            self.rows.spill(run.context, 0..self.rows.len(), self.partitioner)?;
            self.rows.clear_for_more()?;
        }
        Ok(None)
    }

    fn morsel_rows(&self) -> usize {
        self.rows.slice_rows()
    }

    fn rows_taken(&self) -> Option<usize> {
        Some(self.rows.rows_taken())
    }
}
