//! Lowers an aggregate to a stage with accumulators, and the expressions that finish them.

use std::cmp::Reverse;
use std::mem::offset_of;

use super::expr::{Op, Row, intern};
use super::program::{
    Accumulator, Pipeline, Program, Reduction, Sink, Source, Stage, StageId, State,
};
use super::{Expr, Flow, Function};
use crate::column::Type;
use crate::column::args::Text;

/// Each skips NULLs. Over no values a count is 0, and the others are NULL.
#[derive(Debug)]
pub enum Measure {
    CountRows,
    Count(Expr),
    /// Of a type of at least 32 bits. Integers wrap.
    Sum(Expr),
    Min(Expr),
    Max(Expr),
    /// These three are of a `u64`.
    BitAnd(Expr),
    BitOr(Expr),
    BitXor(Expr),
    /// The value, NULL or not, of the first or last source row for which `among` is true. Nothing
    /// between the source and here may give one group two rows from one source row.
    Pick {
        last: bool,
        value: Expr,
        among: Expr,
    },
    /// From their mean, of float values that each count `weight` times. It is never NULL.
    SquaredDeviations {
        weight: Expr,
        value: Expr,
    },
}

#[derive(Debug, Default)]
pub struct Grouping {
    pub keys: Vec<Expr>,
    pub measures: Vec<Measure>,
    /// The constant keys of groups that exist even if no row has them.
    pub seeds: Vec<Vec<Expr>>,
    /// Any result with at least this many groups will do.
    pub enough_groups: Option<usize>,
}

impl Program {
    /// The result has the keys, then the measures. Without keys it has exactly one row.
    pub fn aggregate(&mut self, flow: Flow, grouping: &Grouping) -> Flow {
        let Grouping { keys, measures, seeds, enough_groups } = grouping;
        let mut builder = StateBuilder {
            stage: self.stages.len(),
            key_count: keys.len(),
            arguments: keys.to_vec(),
            accumulators: Vec::new(),
            reads: Vec::new(),
            texts: Vec::new(),
        };
        let results: Vec<_> = measures.iter().map(|measure| builder.add(measure)).collect();
        let mut inputs: Vec<_> = (0..keys.len()).map(|key| builder.argument_at(key)).collect();
        inputs.extend(builder.accumulators.iter().map(|(_, input)| input.clone()));

        let mut pipelines = flow.project(&builder.arguments).pipelines;
        // The inputs cannot fail, and some must wait until the row's group is known.
        for pipeline in &mut pipelines {
            pipeline.columns = inputs.iter().map(|input| input.bind(&pipeline.columns)).collect();
        }
        pipelines.extend(seeds.iter().map(|seed| {
            let no_inputs = inputs[keys.len()..].iter().map(|input| Expr::null(input.ty));
            Pipeline::new(Source::Rows(1), seed.iter().cloned().chain(no_inputs).collect())
        }));
        let stage = self.add_stage(Stage {
            pipelines,
            types: keys.iter().map(|key| key.ty).collect(),
            sink: Sink::Aggregate(builder.lay_out(*enough_groups)),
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
    reads: Vec<Place>,
    /// Where each string's address and length are.
    texts: Vec<[Place; 2]>,
}

/// An accumulator and a byte offset in it.
type Place = (usize, usize);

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
            Measure::BitAnd(argument) => {
                let invert = |bits| Function::INVERT_BITS.call(Type::U64, [bits]);
                let input = invert(self.argument(argument));
                (argument, invert(self.accumulate(Reduction::BitOr, input, 0)))
            }
            Measure::BitOr(argument) => (argument, self.reduce(Reduction::BitOr, argument)),
            Measure::BitXor(argument) => (argument, self.reduce(Reduction::BitXor, argument)),
            Measure::Pick { last, value, among } => {
                let row = Expr::leaf(Type::U64, Op::RowNumber).only_if(among.clone());
                let picked = self.pick(*last, &row, value);
                return self.null_if_none(&row, picked);
            }
            Measure::SquaredDeviations { weight, value } => {
                return self.squared_deviations(weight, value);
            }
        };
        self.null_if_none(argument, value)
    }

    fn null_if_none(&mut self, argument: &Expr, value: Expr) -> Expr {
        value.only_if(self.count_nulls(argument).less_than(self.count_rows()))
    }

    fn reduce(&mut self, reduction: Reduction, argument: &Expr) -> Expr {
        let input = self.argument(argument);
        self.accumulate(reduction, input, 0)
    }

    fn pick(&mut self, last: bool, row: &Expr, value: &Expr) -> Expr {
        let reduction = if last { Reduction::Max } else { Reduction::Min }(Type::I128);
        let operands = [self.argument(row), self.argument(value)];
        let tags = &[Function::TAG_LOW, Function::TAG_HIGH][..value.ty.bytes().div_ceil(8)];
        let tagged = |tag: &Function| (reduction, tag.call(Type::I128, operands.clone()));
        let halves: Vec<_> =
            tags.iter().map(|tag| intern(&mut self.accumulators, tagged(tag))).collect();
        if value.ty == Type::Text {
            intern(&mut self.texts, [(halves[0], 0), (halves[1], 0)]);
        }
        let halves: Vec<_> =
            halves.into_iter().map(|half| self.read((half, 0), Type::I128)).collect();
        Function::UNTAG.call(value.ty, halves)
    }

    fn squared_deviations(&mut self, weight: &Expr, value: &Expr) -> Expr {
        let value = self.argument(value);
        // Its input is always NULL, and only tells it from another argument's pivot.
        let pivot = (Reduction::Pivot, value.clone().only_if(Expr::null(Type::Bool)));
        let pivot =
            Expr::new(Type::F64, Op::Pivot(intern(&mut self.accumulators, pivot)), [value.clone()]);
        let operands =
            [self.argument(weight), Function::SUBTRACT.call(Type::F64, [value.clone(), pivot])];
        let [sum, squares] = [Function::WEIGHTED, Function::WEIGHTED_SQUARE].map(|term| {
            self.accumulate(Reduction::FloatSum, term.call(Type::I128, operands.clone()), 0)
        });
        let [weight, _] = operands;
        let weight =
            self.accumulate(Reduction::Sum(Type::F64), weight.only_if(value.tested_for_value()), 0);

        let any = Expr::float(0.0).less_than(weight.clone());
        Function::SQUARED_DEVIATIONS
            .call(Type::F64, [weight, sum, squares])
            .if_else(any, Expr::float(0.0))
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
        let accumulator = intern(&mut self.accumulators, (reduction(ty), input));
        if ty == Type::Text {
            intern(&mut self.texts, [(accumulator, 0), (accumulator, offset_of!(Text, length))]);
        }
        self.read((accumulator, 0), ty).converted(argument.ty)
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
        self.read((accumulator, offset), ty)
    }

    fn read(&mut self, place: Place, ty: Type) -> Expr {
        let column = self.key_count + intern(&mut self.reads, place);
        Expr::leaf(ty, Op::Stored { stage: self.stage, column, row: Row::Source })
    }

    /// Widest first, which aligns them all.
    fn lay_out(&self, enough_groups: Option<usize>) -> State {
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
        let offset_of = |(at, offset): Place| accumulators[at].offset + offset;
        State {
            columns: self.reads.iter().copied().map(offset_of).collect(),
            texts: self.texts.iter().map(|places| places.map(offset_of)).collect(),
            bytes: bytes.next_multiple_of(alignment),
            accumulators,
            enough_groups,
        }
    }
}
