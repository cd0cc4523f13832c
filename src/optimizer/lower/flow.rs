//! Builds pipelines, an operator at a time.

use std::sync::Arc;

use crate::column::{Encoding, ResidentColumn, Type};
use crate::ir::{
    Expr, Interval, Op, Pipeline, RowCounter, Source, Step, ValueProperties, Variable,
};

/// The rows of all its pipelines, which have columns of the same types. There is more than one
/// after an outer join, whose unmatched build rows follow the matches.
#[derive(Clone)]
pub struct Flow {
    pub pipelines: Vec<Pipeline>,
}

impl Flow {
    pub fn from_host(input: usize, types: &[Type]) -> Self {
        let column = |(index, &ty)| Expr::leaf(ty, Op::Uploaded(index));
        let columns = types.iter().enumerate().map(column).collect();
        Pipeline::new(Source::Host(input), u64::MAX, columns).in_order().into()
    }

    pub fn from_table(rows: usize, columns: &[Arc<ResidentColumn>], keeps_order: bool) -> Self {
        let row = source_row(rows);
        let columns = columns.iter().map(|column| fetch(column, row.clone())).collect();
        let pipeline = Pipeline::new(Source::Table(rows), rows as u64, columns);
        if keeps_order { pipeline.in_order() } else { pipeline }.into()
    }

    pub fn filter(mut self, predicate: &Expr) -> Self {
        for pipeline in &mut self.pipelines {
            let terms = predicate.bind(&pipeline.columns).conjuncts();
            pipeline.steps.extend(terms.into_iter().map(Step::Filter));
        }
        self
    }

    pub fn effect(mut self, call: &Expr) -> Self {
        for pipeline in &mut self.pipelines {
            pipeline.steps.push(Step::Effect(call.bind(&pipeline.columns)));
        }
        self
    }

    pub fn project(mut self, exprs: &[Expr]) -> Self {
        for pipeline in &mut self.pipelines {
            pipeline.columns = pipeline.compute_all(exprs);
        }
        self
    }

    /// Has its rows reported as those of the operators with these numbers.
    pub fn count_rows_as(mut self, operators: &[usize]) -> Self {
        for Pipeline { steps, counters, .. } in &mut self.pipelines {
            counters.extend(
                operators.iter().map(|&operator| RowCounter { operator, steps: steps.len() }),
            );
        }
        self
    }

    /// Makes a row of each row and each of `numbers`, which becomes the last column.
    pub fn repeat(mut self, numbers: &[u64]) -> Self {
        let ranges = numbers.iter().map(|&number| Interval::new(number.into(), number.into()));
        let properties = ValueProperties {
            range: ranges.reduce(Interval::hull),
            nullable: false,
            can_fail: false,
        };
        for pipeline in &mut self.pipelines {
            let number = Op::Computed(pipeline.steps.len());
            pipeline.columns.push(Expr::standing_for(Type::U64, number, properties));
            pipeline.steps.push(Step::Repeat(numbers.into()));
            pipeline.most_rows = pipeline.most_rows.saturating_mul(numbers.len() as u64);
        }
        self
    }

    /// Makes the row numbers of its order its last columns, and returns how many there are.
    pub fn expose_order(&mut self) -> usize {
        let count = self.pipelines[0].order.len();
        self.pipelines.iter_mut().for_each(|pipeline| pipeline.columns.append(&mut pipeline.order));
        count
    }

    /// Its columns, unbound, with the properties that hold in all its pipelines.
    pub fn columns(&self) -> Vec<Expr> {
        let column = |(index, first): (usize, &Expr)| {
            let all = self.pipelines.iter().map(|pipeline| pipeline.columns[index].properties);
            Expr::standing_for(
                first.ty,
                Op::Column(index),
                all.fold(first.properties, ValueProperties::or),
            )
        };
        self.pipelines[0].columns.iter().enumerate().map(column).collect()
    }

    pub fn most_rows(&self) -> u64 {
        self.pipelines.iter().fold(0, |sum, pipeline| sum.saturating_add(pipeline.most_rows))
    }

    /// Whether all its rows come from the device, so that it can run again.
    pub fn is_repeatable(&self) -> bool {
        self.pipelines.iter().all(|pipeline| !matches!(pipeline.source, Source::Host(_)))
    }
}

/// The row of a source that has this many.
pub fn source_row(rows: usize) -> Expr {
    let row = Variable::SOURCE.row();
    Expr::standing_for(
        row.ty,
        row.op,
        ValueProperties { range: Some(Interval::below(rows)), ..row.properties },
    )
}

fn fetch(column: &Arc<ResidentColumn>, row: Expr) -> Expr {
    match &column.encoding {
        Encoding::Dictionary { codes, entries } => fetch(entries, fetch(codes, row)),
        _ => Expr::new(column.ty, Op::Fetch(Arc::clone(column)), [row]),
    }
}

impl From<Pipeline> for Flow {
    fn from(pipeline: Pipeline) -> Self {
        Self { pipelines: vec![pipeline] }
    }
}
