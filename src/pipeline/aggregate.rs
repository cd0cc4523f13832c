//! Lowers an aggregate to a stage with accumulators, and the expressions that finish them.

use std::cmp::Reverse;

use super::expr::{Op, Row, intern};
use super::program::{
    Accumulator, Pipeline, Program, Reduction, Sink, Source, Stage, StageId, State,
};
use super::{Expr, Flow, Function};
use crate::column::Type;

/// Each skips NULLs. Over no values a count is 0, and the others are NULL.
#[derive(Debug)]
pub enum Measure {
    CountRows,
    Count(Expr),
    /// Of a 64-bit or 128-bit type. Integers wrap.
    Sum(Expr),
    Min(Expr),
    Max(Expr),
}

impl Program {
    /// The result has the keys, then the measures. Without keys it has exactly one row.
    pub fn aggregate(&mut self, flow: Flow, keys: &[Expr], measures: &[Measure]) -> Flow {
        let mut builder = StateBuilder {
            stage: self.stages.len(),
            key_count: keys.len(),
            arguments: keys.to_vec(),
            accumulators: Vec::new(),
            reads: Vec::new(),
        };
        let results: Vec<_> = measures.iter().map(|measure| builder.add(measure)).collect();
        let mut inputs: Vec<_> = (0..keys.len()).map(|key| builder.argument_at(key)).collect();
        inputs.extend(builder.accumulators.iter().map(|(_, input)| input.clone()));

        let stage = self.add_stage(Stage {
            pipelines: flow.project(&builder.arguments).project(&inputs).pipelines,
            types: keys.iter().map(|key| key.ty).collect(),
            sink: Sink::Aggregate(builder.lay_out()),
        });
        let mut groups = Pipeline::new(Source::Stage(stage), self.read(stage, Row::Source));
        let results = groups.compute_all(&results);
        groups.columns.extend(results);
        groups.into()
    }
}

/// Measures share their arguments and accumulators: `sum(x)` and `avg(x)` cost what one does.
struct StateBuilder {
    stage: StageId,
    key_count: usize,
    arguments: Vec<Expr>,
    /// Each with its input, over the arguments.
    accumulators: Vec<(Reduction, Expr)>,
    /// An accumulator and a byte offset in it.
    reads: Vec<(usize, usize)>,
}

impl StateBuilder {
    /// Returns the measure's value for a group.
    fn add(&mut self, measure: &Measure) -> Expr {
        let (argument, value) = match measure {
            Measure::CountRows => return self.count_rows(),
            Measure::Count(argument) => {
                let counts = [self.count_rows(), self.count_nulls(argument)];
                return Function::SUBTRACT.call(Type::I64, counts);
            }
            Measure::Sum(argument) => (argument, self.sum(argument)),
            Measure::Min(argument) => (argument, self.extreme(Reduction::Min, argument)),
            Measure::Max(argument) => (argument, self.extreme(Reduction::Max, argument)),
        };
        let counts = [self.count_nulls(argument), self.count_rows()];
        value.only_if(Function::LESS.call(Type::Bool, counts))
    }

    fn count_rows(&mut self) -> Expr {
        self.accumulate(Reduction::Sum(Type::I64), Expr::leaf(Type::I64, Op::One), 0)
    }

    /// Counting the NULLs, not the values, costs nothing for a row that has none.
    fn count_nulls(&mut self, argument: &Expr) -> Expr {
        let one = Expr::leaf(Type::I64, Op::One).only_if(self.argument(argument).tested_for_null());
        self.accumulate(Reduction::Sum(Type::I64), one, 0)
    }

    fn sum(&mut self, argument: &Expr) -> Expr {
        let input = self.argument(argument);
        if input.ty != Type::F64 {
            return self.accumulate(Reduction::Sum(input.ty), input, 0);
        }
        let part = |offset| self.accumulate(Reduction::FloatSum, input.clone(), offset);
        Function::ADD.call(Type::F64, [0, Type::F64.bytes()].map(part))
    }

    fn extreme(&mut self, reduction: fn(Type) -> Reduction, argument: &Expr) -> Expr {
        // There is no compare-and-swap narrower than 32 bits.
        let ty = if argument.ty.bytes() < 4 { Type::I32 } else { argument.ty };
        let input = self.argument(argument).converted(ty);
        self.accumulate(reduction(ty), input, 0).converted(argument.ty)
    }

    fn argument(&mut self, argument: &Expr) -> Expr {
        let index = intern(&mut self.arguments, argument.clone());
        self.argument_at(index)
    }

    fn argument_at(&self, index: usize) -> Expr {
        Expr::column(self.arguments[index].ty, index)
    }

    /// Returns a read of the accumulator, `offset` bytes in.
    fn accumulate(&mut self, reduction: Reduction, input: Expr, offset: usize) -> Expr {
        let ty = input.ty;
        let accumulator = intern(&mut self.accumulators, (reduction, input));
        let column = self.key_count + intern(&mut self.reads, (accumulator, offset));
        Expr::leaf(ty, Op::Stored { stage: self.stage, column, row: Row::Source })
    }

    /// Widest first, which aligns them all.
    fn lay_out(&self) -> State {
        let unplaced = |&(reduction, _): &_| Accumulator { reduction, offset: 0 };
        let mut accumulators: Vec<_> = self.accumulators.iter().map(unplaced).collect();
        let mut by_width: Vec<_> = accumulators.iter_mut().collect();
        by_width.sort_by_key(|accumulator| Reverse(accumulator.reduction.bytes()));
        let alignment = by_width.first().map_or(1, |widest| widest.reduction.bytes());
        let mut bytes = 0;
        for accumulator in by_width {
            accumulator.offset = bytes;
            bytes += accumulator.reduction.bytes();
        }
        let columns = self.reads.iter().map(|&(at, offset)| accumulators[at].offset + offset);
        State { columns: columns.collect(), bytes: bytes.next_multiple_of(alignment), accumulators }
    }
}
