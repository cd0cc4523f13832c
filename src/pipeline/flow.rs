//! Builds pipelines, an operator at a time.

use std::sync::Arc;

use super::program::{Pipeline, Source, Step, Tally};
use super::{Expr, Facts, Interval, Op, Variable};
use crate::column::{Encoding, ResidentColumn, Type};

/// The rows of all its pipelines, which have columns of the same types. There is more than one
/// after an outer join, whose unmatched build rows follow the matches.
#[derive(Clone)]
pub struct Flow {
    pub(super) pipelines: Vec<Pipeline>,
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
    pub fn tally(mut self, operators: &[usize]) -> Self {
        for Pipeline { steps, tallies, .. } in &mut self.pipelines {
            tallies
                .extend(operators.iter().map(|&operator| Tally { operator, steps: steps.len() }));
        }
        self
    }

    /// Makes a row of each row and each of `numbers`, which becomes the last column.
    pub fn repeat(mut self, numbers: &[u64]) -> Self {
        let ranges = numbers.iter().map(|&number| Interval::new(number.into(), number.into()));
        let facts =
            Facts { range: ranges.reduce(Interval::hull), nullable: false, can_fail: false };
        for pipeline in &mut self.pipelines {
            let number = Op::Computed(pipeline.steps.len());
            pipeline.columns.push(Expr::standing_for(Type::U64, number, facts));
            pipeline.steps.push(Step::Repeat(numbers.into()));
            pipeline.most_rows = pipeline.most_rows.saturating_mul(numbers.len() as u64);
        }
        self
    }

    /// Makes the row numbers of its order its last columns, and returns how many there are.
    pub(super) fn expose_order(&mut self) -> usize {
        let count = self.pipelines[0].order.len();
        self.pipelines.iter_mut().for_each(|pipeline| pipeline.columns.append(&mut pipeline.order));
        count
    }

    /// Its columns, unbound, with the facts that hold in all its pipelines.
    pub fn columns(&self) -> Vec<Expr> {
        let column = |(index, first): (usize, &Expr)| {
            let all = self.pipelines.iter().map(|pipeline| pipeline.columns[index].facts);
            Expr::standing_for(first.ty, Op::Column(index), all.fold(first.facts, Facts::or))
        };
        self.pipelines[0].columns.iter().enumerate().map(column).collect()
    }

    pub(super) fn most_rows(&self) -> u64 {
        self.pipelines.iter().fold(0, |sum, pipeline| sum.saturating_add(pipeline.most_rows))
    }

    /// Whether all its rows come from the device, so that it can run again.
    pub(super) fn is_repeatable(&self) -> bool {
        self.pipelines.iter().all(|pipeline| !matches!(pipeline.source, Source::Host(_)))
    }
}

/// The row of a source that has this many.
pub(super) fn source_row(rows: usize) -> Expr {
    let row = Variable::SOURCE.row();
    Expr::standing_for(row.ty, row.op, Facts { range: Some(Interval::below(rows)), ..row.facts })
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

impl Pipeline {
    pub fn new(source: Source, most_rows: u64, columns: Vec<Expr>) -> Self {
        let (steps, inputs, order, needs, tallies) = Default::default();
        Self { source, columns, most_rows, steps, inputs, order, needs, tallies }
    }

    fn in_order(self) -> Self {
        Self { order: vec![Expr::leaf(Type::U64, Op::RowNumber)], ..self }
    }

    /// Evaluates a bound expression here, once. Left to where it is used, one that can fail would
    /// see other rows than its operator does. Plain reads do wait until they are used.
    pub fn compute(&mut self, expr: Expr) -> Expr {
        if expr.is_read() {
            return expr;
        }
        let result = Expr::standing_for(expr.ty, Op::Computed(self.steps.len()), expr.facts);
        self.steps.push(Step::Compute(expr));
        result
    }

    /// Binds and computes each expression.
    pub fn compute_all(&mut self, exprs: &[Expr]) -> Vec<Expr> {
        exprs.iter().map(|expr| self.compute(expr.bind(&self.columns))).collect()
    }

    /// Whether it gives one row for each source row, which can then go straight to its place.
    pub fn is_row_for_row(&self) -> bool {
        self.steps.iter().all(|step| matches!(step, Step::Compute(_)))
    }
}
