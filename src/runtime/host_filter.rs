//! Applies a join's filter on the CPU, to the candidate pairs that the GPU lists.
//!
//! It knows no join types: [`JoinKind`] says which rows to keep, as it does for the GPU's joins.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, UInt64Array, new_null_array,
};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{JoinSide, Result};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::JoinFilter;

use crate::column::to_batch;
use crate::ir::{JoinKind, JoinLayout, Keep};

/// It remembers which rows have matched, so each run works on a copy of the plan's.
#[derive(Clone, Debug)]
pub struct HostFilter {
    filter: JoinFilter,
    kind: JoinKind,
    /// Of the rows that the GPU gives: see [`JoinLayout::CANDIDATES`].
    pub candidates: SchemaRef,
    build_width: usize,
    /// A column of the candidates for each of the output's, or `None` for the mark.
    columns: Vec<Option<usize>>,
    output: SchemaRef,
    /// By row number.
    build_matched: Vec<bool>,
    /// Of the probe row whose candidates are going by.
    probe_matched: bool,
}

struct Kept {
    row: u32,
    has_build_side: bool,
    matched: bool,
}

impl HostFilter {
    pub fn new(join: &HashJoinExec, kind: JoinKind, filter: JoinFilter) -> Self {
        let [build, probe] = [join.left(), join.right()].map(|side| {
            let nullable = |field: &FieldRef| field.as_ref().clone().with_nullable(true);
            Vec::from_iter(side.schema().fields().iter().map(nullable))
        });
        let (layout, build_width) = (kind.layout(), build.len());
        let columns = layout.arrange(
            (0..build_width).map(Some),
            (build_width..build_width + probe.len()).map(Some),
            layout.added.iter().map(|_| None),
        );
        let columns = match join.projection.as_deref() {
            Some(projection) => projection.iter().map(|&at| columns[at]).collect(),
            None => columns,
        };
        let numbers =
            ["build row", "probe row"].map(|name| Field::new(name, DataType::UInt64, true));
        let candidates = Schema::new(JoinLayout::CANDIDATES.arrange(build, probe, numbers)).into();
        let (output, build_matched, probe_matched) = (join.schema(), Vec::new(), false);
        Self {
            filter,
            kind,
            candidates,
            build_width,
            columns,
            output,
            build_matched,
            probe_matched,
        }
    }

    /// Makes the join's rows of a batch of candidates. `next` is the following batch, if a probe
    /// row's candidates may go on there.
    pub fn apply(
        &mut self,
        batch: &RecordBatch,
        next: Option<&RecordBatch>,
    ) -> Result<RecordBatch> {
        let [build, probe] = row_numbers(batch);
        let is_pair = |&row: &u32| build.is_valid(row as usize) && probe.is_valid(row as usize);
        let pairs = UInt32Array::from_iter_values((0..batch.num_rows() as u32).filter(is_pair));
        let passes = self.evaluate(batch, &pairs)?;
        let mut passes = passes.iter();
        let after = next.and_then(|next| row_numbers(next)[1].iter().next().flatten());
        let next_probes = probe.iter().skip(1).chain([after]);

        let (kind, mut kept) = (self.kind, Vec::new());
        for (row, ((build, probe), next_probe)) in
            (0..).zip(build.iter().zip(probe).zip(next_probes))
        {
            // Of a row that the join may give with no partner.
            let alone = |keep: Option<Keep>, has_build_side, matched| {
                keep?.keeps(matched).then_some(Kept { row, has_build_side, matched })
            };
            match (build.map(|build| build as usize), probe) {
                (Some(build), None) => {
                    let matched = self.build_matched.get(build) == Some(&true);
                    kept.extend(alone(kind.build_rows(), true, matched));
                }
                (Some(build), Some(_)) if passes.next().flatten() == Some(true) => {
                    self.build_matched.resize(self.build_matched.len().max(build + 1), false);
                    (self.build_matched[build], self.probe_matched) = (true, true);
                    if let JoinKind::Pairs { .. } = kind {
                        kept.push(Kept { row, has_build_side: true, matched: true });
                    }
                }
                _ => {}
            }
            if probe.is_some() && probe != next_probe {
                let matched = std::mem::take(&mut self.probe_matched);
                kept.extend(alone(kind.probe_rows(), false, matched));
            }
        }
        self.gather(batch, &kept)
    }

    fn gather(&self, batch: &RecordBatch, kept: &[Kept]) -> Result<RecordBatch> {
        let build_rows: UInt32Array =
            kept.iter().map(|kept| kept.has_build_side.then_some(kept.row)).collect();
        let probe_rows = UInt32Array::from_iter_values(kept.iter().map(|kept| kept.row));
        let columns = self.columns.iter().map(|&column| match column {
            Some(column) if column < self.build_width => {
                take_or_null(batch.column(column), &build_rows)
            }
            Some(column) => take(batch.column(column), &probe_rows, None),
            None => {
                Ok(Arc::new(BooleanArray::from_iter(kept.iter().map(|kept| kept.matched))) as _)
            }
        });
        Ok(to_batch(&self.output, columns.collect::<Result<_, _>>()?, kept.len())?)
    }

    fn evaluate(&self, batch: &RecordBatch, rows: &UInt32Array) -> Result<BooleanArray> {
        if rows.is_empty() {
            return Ok(BooleanArray::new_null(0));
        }
        let columns = self.filter.column_indices().iter().map(|column| {
            let first = if column.side == JoinSide::Left { 0 } else { self.build_width };
            take(batch.column(first + column.index), rows, None)
        });
        let pairs = to_batch(self.filter.schema(), columns.collect::<Result<_, _>>()?, rows.len())?;
        let passes = self.filter.expression().evaluate(&pairs)?.into_array(rows.len())?;
        Ok(as_boolean_array(&passes)?.clone())
    }
}

/// For two types, Arrow's `take` does not make NULLs of NULL indices.
fn take_or_null(column: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef, ArrowError> {
    if !matches!(column.data_type(), DataType::RunEndEncoded(..) | DataType::Union(..)) {
        return take(column, rows, None);
    }
    let with_null = concat(&[column, &new_null_array(column.data_type(), 1)])?;
    let rows = rows.iter().map(|row| row.unwrap_or(column.len() as u32));
    take(&with_null, &UInt32Array::from_iter_values(rows), None)
}

fn row_numbers(batch: &RecordBatch) -> [&UInt64Array; 2] {
    [2, 1].map(|from_end| batch.column(batch.num_columns() - from_end).as_primitive())
}
