//! Lowers a sort. Its rows are stored once, and only their numbers are sorted.

use arrow::compute::SortOptions;

use super::late_materialization::defer_payload;
use super::pipelines::Pipelines;
use crate::column::Type;
use crate::ir::{
    Expr, Limit, Op, Pipeline, RowVariable, Sink, SortKey, SortStage, Source, Stage, StageId,
    StoredKey,
};
use crate::optimizer::builder::ProgramBuilder;

/// `input` is as for [`Sorted::new`].
pub fn sort(
    input: Pipelines,
    keys: &[SortKey],
    limit: Limit,
    builder: &mut ProgramBuilder,
) -> Pipelines {
    // DataFusion pushes a limit into both sides of a cross join, even if they have one row.
    if keys.is_empty() && limit.skip == 0 && input.max_rows() <= limit.end() as u64 {
        return input;
    }
    Sorted::new(input, keys, limit, builder).scan(true).into()
}

pub struct Sorted {
    pub rows: StageId,
    pub order: StageId,
    pub keys: Vec<StoredKey>,
    /// Of the source's row, which stands for a stored one.
    columns: Vec<Expr>,
    max_rows: u64,
}

impl Sorted {
    /// The columns of `input` are the payload, then the keys' values. Ties keep its order, if it has one.
    pub fn new(
        mut input: Pipelines,
        keys: &[SortKey],
        limit: Limit,
        builder: &mut ProgramBuilder,
    ) -> Self {
        let width = input.columns().len() - keys.len();
        let tie_breakers = input.expose_lost_order();
        let sink = match keys {
            [] => Sink::Limit { rows: limit.end(), needs_first: tie_breakers > 0 },
            _ => Sink::Materialize,
        };
        let options = keys.iter().map(|key| key.options);
        let options = options.chain(vec![SortOptions::default(); tie_breakers]);
        let values = input.0.iter_mut().map(|it| it.columns.split_off(width)).collect::<Vec<_>>();

        let (mut input, restored) = defer_payload(input);
        let column = |at: usize| as_codes(values.iter().map(|it| it[at].clone()).collect());
        let keys =
            Vec::from_iter((0..).zip(options).map(|(at, way)| (input.store(column(at)), way)));
        let max_rows = input.max_rows().min(limit.fetch.map_or(u64::MAX, |fetch| fetch as u64));
        let rows = builder.add_stage(input.into_stage(sink));
        let order = builder.add(Stage::Sort(SortStage { rows, keys: keys.clone(), limit }));
        let stored = builder.read(rows);
        let columns = restored.iter().map(|column| column.bind(&stored)).collect();
        Self { rows, order, keys, columns, max_rows }
    }

    /// The payload of the row at a 32-bit position.
    pub fn columns_at(&self, position: Expr) -> Vec<Expr> {
        let row = number_at(self.order, 0, position);
        self.columns.iter().map(|column| column.at(&row)).collect()
    }

    /// Its source's rows are the positions.
    pub fn scan(&self, keeps_order: bool) -> Pipeline {
        let columns = self.columns_at(RowVariable::SOURCE.row());
        let order = Vec::from_iter(keeps_order.then(|| Expr::leaf(Type::U64, Op::RowNumber)));
        Pipeline { order, ..Pipeline::new(Source::Stage(self.order), self.max_rows, columns) }
    }
}

/// A dictionary's codes sort as its strings do. There is a value for each pipeline.
pub fn as_codes(values: Vec<Expr>) -> Vec<Expr> {
    let is_entry =
        matches!(&values[0].op, Op::Cached(column) if column.statistics.entries.is_some());
    match is_entry && values.iter().all(|value| value.op == values[0].op) {
        true => values.into_iter().map(|mut value| value.args.remove(0)).collect(),
        false => values,
    }
}

/// Reads a column of 32-bit numbers that are never NULL.
pub fn number_at(stage: StageId, column: usize, index: Expr) -> Expr {
    Expr::new(Type::U32, Op::Materialized { stage, column, nullable: false }, [index])
}
