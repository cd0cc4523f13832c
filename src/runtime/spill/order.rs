//! Puts the output of a spilled join back in its probe side's order, by range partitioning.

use arrow::array::AsArray;
use arrow::compute::concat_batches;
use arrow::datatypes::UInt64Type;
use datafusion::error::Result;

use crate::column::{HostRows, chunk_bytes};
use crate::runtime::partition::{FAN_OUT, Partitioning, SpillPartition, repartition};
use crate::runtime::run::Run;

/// Sorts by the `count` last columns, which start at `column`. That one numbers the source rows,
/// and all that come from one go out together.
pub fn emit_sorted(run: &mut Run, rows: SpillPartition, column: usize, count: usize) -> Result<()> {
    let (mut min, mut max) = (u64::MAX, 0);
    let properties = run.stream.gpu().properties();
    let max_bytes = chunk_bytes(properties.chunk_rows.max(rows.rows()));
    if rows.rows() > properties.buffer_rows || rows.bytes(0) > max_bytes {
        for batch in rows.read()? {
            for &number in batch?.column(column).as_primitive::<UInt64Type>().values() {
                (min, max) = (min.min(number), max.max(number));
            }
        }
    }
    if min < max {
        let width = (max - min) / FAN_OUT as u64 + 1;
        let ranges =
            repartition(run.context, rows, FAN_OUT, Partitioning::Range { column, min, width })?;
        return ranges.into_iter().try_for_each(|range| emit_sorted(run, range, column, count));
    }
    let batches = rows.read()?.collect::<Result<Vec<_>>>()?;
    let Some(first) = batches.first() else { return Ok(()) };
    let all = concat_batches(first.schema_ref(), &batches)?;
    let sorted = HostRows::from_physical_batch(&all).sorted_by_last(count);
    run.stream.block_on_host(|| run.context.emit(sorted))
}
