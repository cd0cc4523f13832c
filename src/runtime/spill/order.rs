//! Puts the output of a join in parts back in its probe side's order.

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::UInt64Type;

use super::FAN_OUT;
use super::partition::SpillPartition;
use super::partitioner::Rule;
use crate::Error;
use crate::column::{HostRows, chunk_bytes};
use crate::ir::Pipeline;
use crate::runtime::host::Host;
use crate::runtime::runner::Run;

impl<H: Host> Run<'_, H> {
    /// Sorts by the pipeline's last `exposed` columns, or by its order if that is no column.
    pub fn emit_in_order(&mut self, pipeline: &Pipeline, exposed: usize) -> Result<(), H::Error> {
        let (count, columns) =
            (exposed + pipeline.order.len(), [&pipeline.columns[..], &pipeline.order].concat());
        let first = columns.len() - count;
        let partitioner = self.partitioner(1, Rule::Hash { level: 0 });
        let all = self
            .spill(Pipeline { columns, ..pipeline.clone() }, None, partitioner)?
            .finish(self.host)?
            .remove(0);
        self.emit_sorted(all, first, count)
    }

    /// `column` numbers the source rows. All that come from one go out together.
    fn emit_sorted(
        &mut self,
        part: SpillPartition<H::Error>,
        column: usize,
        count: usize,
    ) -> Result<(), H::Error> {
        let (mut least, mut most) = (u64::MAX, 0);
        let properties = self.stream.gpu().properties();
        let most_bytes = chunk_bytes(properties.chunk_rows.max(part.rows()));
        if part.rows() > properties.slice_rows || part.bytes(0) > most_bytes {
            for batch in part.batches()? {
                for &number in batch?.column(column).as_primitive::<UInt64Type>().values() {
                    (least, most) = (least.min(number), most.max(number));
                }
            }
        }
        if least < most {
            let width = (most - least) / FAN_OUT as u64 + 1;
            let parts = self.split(part, FAN_OUT, Rule::Range { column, least, width })?;
            return parts.into_iter().try_for_each(|part| self.emit_sorted(part, column, count));
        }
        let batches = part.batches()?.collect::<Result<Vec<RecordBatch>, _>>()?;
        let Some(first) = batches.first() else { return Ok(()) };
        let all = concat_batches(first.schema_ref(), &batches).map_err(Error::from)?;
        let rows = HostRows::from_plain_batch(&all).sorted_by_last(count);
        self.stream.idle(|| self.host.emit(rows))
    }
}
