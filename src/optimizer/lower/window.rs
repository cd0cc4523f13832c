//! Lowers a window's columns, over its sorted rows.

use std::collections::HashMap;

use super::aggregate_state::StateBuilder;
use super::pipelines::Pipelines;
use super::sort::{Sorted, number_at};
use crate::column::Type;
use crate::functions::arithmetic::SUBTRACT;
use crate::functions::intrinsics::FIRST_WHERE;
use crate::ir::{
    Expr, Fold, FoldStage, Frame, Op, Pipeline, PrimitiveAggregate, RowVariable, RunsStage, Sink,
    Stage, StageId, Window, WindowColumn, WindowOp, intern,
};
use crate::optimizer::builder::ProgramBuilder;

/// The window's columns name those of the sorted rows by position, and follow them in the result.
pub fn window(sorted: &Sorted, window: &Window, builder: &mut ProgramBuilder) -> Pipelines {
    let mut rows = sorted.scan(window.keeps_order);
    let (input, candidate) = (rows.clone(), builder.new_variable());
    let mut lowering = WindowLowering { sorted, builder, runs: HashMap::new(), candidate };

    // Aggregates over one frame share their accumulators.
    let (mut frames, mut aggregates) = (Vec::new(), Vec::new());
    for column in &window.columns {
        if let WindowColumn::Aggregate(frame, aggregate) = column {
            aggregates.push((intern(&mut frames, frame), aggregate));
        }
    }
    let totals = frames.iter().enumerate().map(|(at, frame)| {
        let own = aggregates.iter().filter(|it| it.0 == at).map(|it| it.1);
        lowering.aggregates(&input, frame, own).into_iter()
    });
    let mut totals = Vec::from_iter(totals);
    for column in &window.columns {
        let value = match column {
            WindowColumn::Value(value) => lowering.bind(value, &input.columns),
            WindowColumn::Aggregate(frame, _) => {
                totals[intern(&mut frames, frame)].next().expect("each has a total")
            }
        };
        let value = rows.compute(value);
        rows.columns.push(value);
    }
    rows.into()
}

struct WindowLowering<'a> {
    sorted: &'a Sorted,
    builder: &'a mut ProgramBuilder,
    /// By the number of their keys.
    runs: HashMap<usize, StageId>,
    candidate: RowVariable,
}

impl WindowLowering<'_> {
    fn bind(&mut self, expr: &Expr, columns: &[Expr]) -> Expr {
        expr.replace(&mut |part| match part.op {
            Op::Column(at) => Some(columns[at].clone()),
            Op::Window(op) => Some(self.bind_op(op, &part.args, columns).converted(part.ty)),
            _ => None,
        })
    }

    fn bind_op(&mut self, op: WindowOp, args: &[Expr], columns: &[Expr]) -> Expr {
        match op {
            WindowOp::Position => RowVariable::SOURCE.row(),
            WindowOp::Candidate => self.candidate.row(),
            WindowOp::RunAt(keys) => number_at(self.runs(keys), 0, self.index(&args[0], columns)),
            WindowOp::RunStart(keys) => {
                number_at(self.runs(keys), 1, self.index(&args[0], columns))
            }
            WindowOp::ValueAt => {
                let other = self.sorted.columns_at(self.index(&args[1], columns));
                self.bind(&args[0], &other)
            }
            WindowOp::Search => {
                let [begin, end] = [0, 1].map(|at| self.index(&args[at], columns));
                let test = self.bind(&args[2], columns);
                let operands = [RowVariable::SOURCE.row(), begin, end, self.candidate.lambda(test)];
                Expr::call(&FIRST_WHERE, Type::U32, operands)
            }
        }
    }

    /// A position or a run, in 32 bits.
    fn index(&mut self, expr: &Expr, columns: &[Expr]) -> Expr {
        match expr.op {
            Op::Window(op) => self.bind_op(op, &expr.args, columns),
            _ => self.bind(expr, columns).converted(Type::U32),
        }
    }

    fn runs(&mut self, keys: usize) -> StageId {
        *self.runs.entry(keys).or_insert_with(|| {
            let (Sorted { rows, order, .. }, keys) = (self.sorted, self.sorted.keys[..keys].into());
            self.builder.add(Stage::Runs(RunsStage { rows: *rows, sorted: *order, keys }))
        })
    }

    /// One stage stores each row's frame and its accumulators' inputs, and the next reduces them.
    fn aggregates<'a>(
        &mut self,
        input: &Pipeline,
        frame: &Frame,
        aggregates: impl Iterator<Item = &'a PrimitiveAggregate>,
    ) -> Vec<Expr> {
        let mut state = StateBuilder::new(&input.clone().into(), false);
        let results = Vec::from_iter(aggregates.map(|aggregate| state.add(aggregate)));
        let arguments = Vec::from_iter(state.arguments.iter().map(|it| it.bind(&input.columns)));
        let mut stored = Vec::new();
        let bounds = [&frame.begin, &frame.end]
            .map(|it| intern(&mut stored, self.index(it, &input.columns)));

        // The rows of a frame are counted by its bounds.
        let (mut folds, mut columns) = (Vec::new(), Vec::new());
        let places = state.reads.iter().map(|&((accumulator, offset), _)| {
            let (reduction, ref value) = state.accumulators[accumulator];
            (value.op != Op::One).then(|| {
                let values = intern(&mut stored, value.bind(&arguments));
                intern(
                    &mut columns,
                    (intern(&mut folds, Fold { reduction, values, bounds }), offset),
                )
            })
        });
        let places = Vec::from_iter(places);
        let frames = Pipelines::from(Pipeline { columns: stored, ..input.clone() });
        let rows = self.builder.add_stage(frames.into_stage(Sink::Materialize));
        let stage = self.builder.add(Stage::Fold(FoldStage { rows, folds, columns }));

        let row = RowVariable::SOURCE.row();
        let [begin, end] = bounds.map(|column| number_at(rows, column, row.clone()));
        let count = Expr::call(&SUBTRACT, Type::U32, [end.clone(), begin.clone()]);
        let count = count.if_else(begin.less_than(end), Expr::count(0));
        let reads = state.reads.iter().zip(places).map(|(&(_, ty), place)| match place {
            Some(column) => {
                Expr::new(ty, Op::Materialized { stage, column, nullable: false }, [row.clone()])
            }
            None => count.clone().converted(ty),
        });
        let reads = Vec::from_iter(reads);
        results.iter().map(|result| result.bind(&reads)).collect()
    }
}
