//! Builds pipelines, an operator at a time.

use super::Expr;
use super::expr::{Op, Row};
use super::program::{Pipeline, Program, Sink, Source, Stage, StageId, Step};
use crate::column::{Encoding, ResidentColumn, Type};

/// The rows of all its pipelines, which have columns of the same types. There is more than one
/// after an outer join, whose unmatched build rows follow the matches.
pub struct Flow {
    pub(super) pipelines: Vec<Pipeline>,
}

impl Flow {
    pub fn from_host(input: usize, types: &[Type]) -> Self {
        let column = |(index, &ty)| Expr::leaf(ty, Op::Uploaded(index));
        let columns = types.iter().enumerate().map(column).collect();
        let order = vec![Expr::leaf(Type::U64, Op::RowNumber)];
        Pipeline { order, ..Pipeline::new(Source::Host(input), columns) }.into()
    }

    pub fn from_resident(rows: usize, columns: &[std::sync::Arc<ResidentColumn>]) -> Self {
        fn fetch(column: &std::sync::Arc<ResidentColumn>, row: Expr) -> Expr {
            match &column.encoding {
                Encoding::Dictionary { codes, entries } => fetch(entries, fetch(codes, row)),
                _ => Expr::new(column.ty, Op::Fetch(column.clone()), [row]),
            }
        }
        let number = Expr::leaf(Type::U64, Op::RowNumber);
        let columns =
            columns.iter().map(|column| fetch(column, number.clone().converted(Type::U32)));
        let columns = columns.collect();
        Pipeline { order: vec![number], ..Pipeline::new(Source::Rows(rows), columns) }.into()
    }

    pub fn filter(mut self, predicate: &Expr) -> Self {
        for pipeline in &mut self.pipelines {
            pipeline.steps.push(Step::Filter(predicate.bind(&pipeline.columns)));
        }
        self
    }

    pub fn project(mut self, exprs: &[Expr]) -> Self {
        for pipeline in &mut self.pipelines {
            pipeline.columns = pipeline.compute_all(exprs);
        }
        self
    }

    /// Makes a row of each row and each of `numbers`, which becomes the last column.
    pub fn repeat(mut self, numbers: &[u64]) -> Self {
        for pipeline in &mut self.pipelines {
            pipeline.columns.push(Expr::leaf(Type::U64, Op::Computed(pipeline.steps.len())));
            pipeline.steps.push(Step::Repeat(numbers.into()));
        }
        self
    }

    /// Makes the row numbers of its order its last columns, and returns how many there are.
    pub(super) fn expose_order(&mut self) -> usize {
        let count = self.pipelines[0].order.len();
        self.pipelines.iter_mut().for_each(|pipeline| pipeline.columns.append(&mut pipeline.order));
        count
    }

    /// Its columns, unbound.
    pub(super) fn columns(&self) -> Vec<Expr> {
        let columns = self.pipelines[0].columns.iter().enumerate();
        columns.map(|(index, column)| Expr::column(column.ty, index)).collect()
    }
}

impl From<Pipeline> for Flow {
    fn from(pipeline: Pipeline) -> Self {
        Self { pipelines: vec![pipeline] }
    }
}

impl Pipeline {
    pub fn new(source: Source, columns: Vec<Expr>) -> Self {
        Self { source, steps: Vec::new(), columns, order: Vec::new() }
    }

    /// Evaluates a bound expression here, once. Left to where it is used, one that can fail would
    /// see other rows than its operator does. Plain reads do wait until they are used.
    pub fn compute(&mut self, expr: Expr) -> Expr {
        if expr.args.is_empty() {
            return expr;
        }
        let result = Expr::leaf(expr.ty, Op::Computed(self.steps.len()));
        self.steps.push(Step::Compute(expr));
        result
    }

    /// Binds and computes each expression.
    pub fn compute_all(&mut self, exprs: &[Expr]) -> Vec<Expr> {
        exprs.iter().map(|expr| self.compute(expr.bind(&self.columns))).collect()
    }
}

impl Program {
    /// Ends the program by sending `flow` to the host.
    pub fn output(mut self, mut flow: Flow) -> Self {
        let order_columns = flow.expose_order();
        self.store(flow, Sink::Output { order_columns });
        self
    }

    /// Adds a stage that stores all the columns of `flow`.
    pub(super) fn store(&mut self, flow: Flow, sink: Sink) -> StageId {
        let types = flow.columns().iter().map(|column| column.ty).collect();
        self.add_stage(Stage { pipelines: flow.pipelines, types, sink })
    }

    pub(super) fn add_stage(&mut self, stage: Stage) -> StageId {
        self.stages.push(stage);
        self.stages.len() - 1
    }

    /// Reads of a stage's stored columns.
    pub(super) fn read(&self, stage: StageId, row: Row) -> Vec<Expr> {
        let read = |(column, &ty)| Expr::leaf(ty, Op::Stored { stage, column, row });
        self.stages[stage].types.iter().enumerate().map(read).collect()
    }
}
