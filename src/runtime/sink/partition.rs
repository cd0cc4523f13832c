//! Spills a pipeline's rows to a partitioner. No stage is planned with this sink: spilling puts it
//! in the place of one that has no room.

use datafusion::error::Result;

use super::interface::SinkState;
use super::row_buffer::{RowBuffer, append_code};
use crate::codegen::{Kernel, generate};
use crate::device::{Gpu, Stream};
use crate::ir::Pipeline;
use crate::runtime::launcher::{Launcher, Work};
use crate::runtime::partition::Partitioner;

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
    unsafe fn consume(&mut self, launcher: &mut Launcher, work: Work) -> Result<Option<Work>> {
        // SAFETY: the caller's promise.
        let rest = unsafe { self.rows.append(launcher, work) }?;
        self.rows.spill(launcher.run.context, 0..self.rows.len(), self.partitioner)?;
        self.rows.clear_for_more()?;
        Ok(rest)
    }

    fn rows(&self) -> Option<&RowBuffer> {
        Some(&self.rows)
    }
}
