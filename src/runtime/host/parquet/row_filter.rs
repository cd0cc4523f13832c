//! Decodes a filter's columns first, so that the pages in which no row passes need not be read.
//!
//! The CPU does that, since it can apply any predicate, and must have the result to fetch the rest.
//! Most filters leave a row in every page, so a scan goes on doing it only while it pays.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::parquet::arrow::parquet_column;
use datafusion::physical_expr::projection::ProjectionExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, conjunction};
use datafusion::physical_expr_common::physical_expr::snapshot_physical_expr;
use futures::TryStreamExt;

use super::prune::with_page_index;
use super::row_group::RowGroup;

/// In the time that a core takes to decode and test a stored byte, and a value, it fetches so many bytes.
const BYTE_COST: usize = 3;
const VALUE_COST: usize = 6;
/// Rows are skipped in runs of at least this fraction of their row group, as a page is decoded anew
/// for each run that is left.
const GAP_DIVISOR: usize = 128;
/// Once this fraction of a row group has been tested, the rest is tested only while most is skipped.
const SAMPLE_DIVISOR: usize = 32;

/// Leaves `group` with fewer rows, or none. An error is left to the scan or the filter to report.
pub async fn apply(group: &mut RowGroup) {
    let context = Arc::clone(&group.file.file.context);
    let (rows, bytes) = (group.rows(), group.fetch_cost());
    let terms = context.scan.row_filter.iter().cloned();
    let Ok(predicate) = snapshot_physical_expr(conjunction(terms)) else { return };
    let Some(cost) = cost(group, &predicate).filter(|&cost| cost < bytes) else { return };
    if !group.file.footer.can_fail && context.row_filter.should_try() {
        let _timer = context.metrics.row_filter_time.timer();
        narrow(group, predicate).await;
        context.metrics.rows_skipped.add(rows - group.rows());
        context.row_filter.record(group.fetch_cost() + cost < bytes);
    }
}

/// In fetched bytes. `None` if the predicate reads no column, as a dynamic filter does at first.
fn cost(group: &RowGroup, predicate: &PhysicalExprRef) -> Option<usize> {
    let footer = &group.file.footer;
    let mut columns = collect_columns(predicate);
    columns.retain(|column| footer.schema.index_of(column.name()).is_ok());
    let costs = columns.into_iter().map(|column| {
        let schema = footer.metadata.parquet_schema();
        let (leaf, _) = parquet_column(schema, &footer.schema, column.name())?;
        let values = group.rows().checked_mul(VALUE_COST)?;
        group.column_bytes(leaf).checked_mul(BYTE_COST)?.checked_add(values)
    });
    costs.reduce(|a, b| a?.checked_add(b?))?
}

async fn narrow(group: &mut RowGroup, predicate: PhysicalExprRef) -> Option<()> {
    let file = &group.file.file;
    let tests = group.scan_on_cpu([ProjectionExpr::new(predicate, "passes")]).ok()?;
    // Arrow's reader panics on some damaged pages.
    let ranges = SpawnedTask::spawn(passing_rows(tests, group.ranges.clone())).await.ok()?.ok()?;
    let has_index = file.context.scan.source.table_parquet_options().global.enable_page_index;
    if has_index && !ranges.is_empty() && ranges != group.ranges {
        let load = || with_page_index(file, Arc::clone(&group.metadata));
        group.metadata = Arc::clone(group.file.page_index.get_or_try_init(load).await.ok()?);
    }
    group.ranges = ranges;
    Some(())
}

/// `tests` has a row for each row of `ranges`. The result has all that pass, and those near them.
async fn passing_rows(
    mut tests: SendableRecordBatchStream,
    ranges: Vec<Range<usize>>,
) -> Result<Vec<Range<usize>>> {
    let rows: usize = ranges.iter().map(Range::len).sum();
    let mut kept: Vec<Range<usize>> = Vec::new();
    let mut tested = 0;
    while let Some(batch) = tests.try_next().await? {
        let passes = batch.column(0).as_boolean();
        let passes =
            passes.nulls().map_or(passes.values().clone(), |it| it.inner() & passes.values());
        for (start, end) in passes.set_slices() {
            match kept.last_mut() {
                Some(last) if tested + start - last.end <= rows / GAP_DIVISOR => {
                    last.end = tested + end;
                }
                _ => kept.push(tested + start..tested + end),
            }
        }
        tested += batch.num_rows();
        if tested > rows / SAMPLE_DIVISOR && 2 * kept.iter().map(Range::len).sum::<usize>() > tested
        {
            return Ok(ranges);
        }
    }
    Ok(if tested == rows { select(&ranges, &kept) } else { ranges })
}

/// The rows at these `positions` among those of `ranges`.
fn select(ranges: &[Range<usize>], positions: &[Range<usize>]) -> Vec<Range<usize>> {
    let (mut selected, mut first) = (Vec::new(), 0);
    for range in ranges {
        let row = |position: usize| range.start + position.saturating_sub(first).min(range.len());
        let rows = positions.iter().map(|positions| row(positions.start)..row(positions.end));
        selected.extend(rows.filter(|rows| !rows.is_empty()));
        first += range.len();
    }
    selected
}
