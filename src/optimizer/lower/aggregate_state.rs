//! Turns primitive aggregates into accumulators, and the expressions that finish them.

use std::cmp::Reverse;
use std::mem::offset_of;

use super::pipelines::Pipelines;
use crate::column::Type;
use crate::column::args::Text;
use crate::functions::arithmetic::{ADD, SUBTRACT};
use crate::functions::intrinsics::{
    INVERT_BITS, MIXED_DEVIATIONS, SQUARED_DEVIATIONS, TAG_HIGH, TAG_LOW, UNTAG, WEIGHTED,
    WEIGHTED_PRODUCT,
};
use crate::ir::{
    Accumulator, Expr, GroupMethod, Interval, Op, PrimitiveAggregate, Reduction, StateLayout,
    intern,
};

/// A slot that is no larger than this never straddles two of the card's memory sectors.
const SECTOR_BYTES: usize = 32;

/// Aggregates share their arguments and accumulators: `sum(x)` and `avg(x)` cost what one does.
pub struct StateBuilder {
    columns: Vec<Expr>,
    max_rows: u64,
    groups_have_rows: bool,
    /// Over the input's columns.
    pub arguments: Vec<Expr>,
    /// Each with its input, over the arguments.
    pub accumulators: Vec<(Reduction, Expr)>,
    /// What the aggregates' values are expressions over.
    pub reads: Vec<(Field, Type)>,
    /// Where each string's address and length are.
    texts: Vec<[Field; 2]>,
}

/// A value in a group's state: the number of its accumulator, and a byte offset in that.
pub type Field = (usize, usize);

impl StateBuilder {
    pub fn new(input: &Pipelines, groups_have_rows: bool) -> Self {
        let (arguments, accumulators, reads, texts) = Default::default();
        let (columns, max_rows) = (input.columns(), input.max_rows());
        Self { columns, max_rows, groups_have_rows, arguments, accumulators, reads, texts }
    }

    pub fn add(&mut self, aggregate: &PrimitiveAggregate) -> Expr {
        use PrimitiveAggregate::*;
        let (argument, value) = match aggregate {
            CountRows => return self.count_rows(),
            Count(argument) => {
                let rows = self.count_rows();
                let Some(nulls) = self.count_nulls(argument) else { return rows };
                let range = rows.properties.range;
                return Expr::call(&SUBTRACT, Type::I64, [rows, nulls]).within(range);
            }
            Sum(argument) => (argument, self.sum(argument)),
            Min(argument) => (argument, self.extreme(Reduction::Min, argument)),
            Max(argument) => (argument, self.extreme(Reduction::Max, argument)),
            BitAnd(argument) => {
                let invert = |bits| Expr::call(&INVERT_BITS, Type::U64, [bits]);
                let input = invert(self.argument(argument));
                (argument, invert(self.accumulate(Reduction::BitOr, input)))
            }
            BitOr(argument) => (argument, self.reduce(Reduction::BitOr, argument)),
            BitXor(argument) => (argument, self.reduce(Reduction::BitXor, argument)),
            FirstOrLast { last, value, filter } => {
                let row = Expr::leaf(Type::U64, Op::RowNumber).only_if(filter.clone());
                let value = self.first_or_last(*last, &row, value);
                return self.null_if_none(&row, value);
            }
            Deviations { weight, values } => return self.deviations(weight, values),
        };
        self.null_if_none(argument, value)
    }

    fn null_if_none(&mut self, argument: &Expr, value: Expr) -> Expr {
        match self.count_nulls(argument) {
            None if self.groups_have_rows => value,
            nulls => value
                .only_if(nulls.unwrap_or(Expr::number(Type::I64, 0)).less_than(self.count_rows())),
        }
    }

    fn reduce(&mut self, reduction: Reduction, argument: &Expr) -> Expr {
        let input = self.argument(argument);
        self.accumulate(reduction, input)
    }

    fn first_or_last(&mut self, last: bool, row: &Expr, value: &Expr) -> Expr {
        let reduction = if last { Reduction::Max } else { Reduction::Min }(Type::I128);
        let operands = [self.argument(row), self.argument(value)];
        let tags = &[&TAG_LOW, &TAG_HIGH][..value.ty.bytes().div_ceil(8)];
        let tagged = |tag| (reduction, Expr::call(tag, Type::I128, operands.clone()));
        let halves: Vec<_> =
            tags.iter().map(|&tag| intern(&mut self.accumulators, tagged(tag))).collect();
        if value.ty == Type::Text {
            intern(&mut self.texts, [(halves[0], 0), (halves[1], 0)]);
        }
        let halves: Vec<_> =
            halves.into_iter().map(|half| self.read((half, 0), Type::I128)).collect();
        Expr::call(&UNTAG, value.ty, halves)
    }

    fn deviations(&mut self, weight: &Expr, values: &[Expr; 2]) -> Expr {
        let [x, y] = values.each_ref().map(|value| self.shifted(value));
        let (weight, is_counted) = (self.argument(weight), self.argument(&values[0]).is_not_null());
        let mut sum = |function, factors: &[&Expr]| {
            let factors = Vec::from_iter([&weight].iter().chain(factors).copied().cloned());
            self.accumulate(Reduction::FloatSum, Expr::call(function, Type::I128, factors))
        };
        let sums =
            [sum(&WEIGHTED, &[&x]), sum(&WEIGHTED, &[&y]), sum(&WEIGHTED_PRODUCT, &[&x, &y])];
        let weight = self.accumulate(Reduction::Sum(Type::F64), weight.only_if(is_counted));

        let (any, [of_x, of_y, products]) = (Expr::float(0.0).less_than(weight.clone()), sums);
        let total = match x == y {
            true => Expr::call(&SQUARED_DEVIATIONS, Type::F64, [weight, of_x, products]),
            false => Expr::call(&MIXED_DEVIATIONS, Type::F64, [weight, of_x, of_y, products]),
        };
        total.if_else(any, Expr::float(0.0))
    }

    /// Less one of its group's values.
    fn shifted(&mut self, value: &Expr) -> Expr {
        let value = self.argument(value);
        // Its input is always NULL, and only tells it from another argument's shift.
        let shift = (Reduction::VarianceShift, value.clone().only_if(Expr::null(Type::Bool)));
        let shift = Op::VarianceShift(intern(&mut self.accumulators, shift));
        Expr::call(&SUBTRACT, Type::F64, [value.clone(), Expr::new(Type::F64, shift, [value])])
    }

    pub fn count_rows(&mut self) -> Expr {
        self.count(|one| one)
    }

    /// Counting the NULLs, not the values, costs nothing for a row that has none.
    fn count_nulls(&mut self, argument: &Expr) -> Option<Expr> {
        let argument = self.argument(argument);
        argument.properties.nullable.then(|| self.count(|one| one.only_if(argument.is_null())))
    }

    fn count(&mut self, input: impl FnOnce(Expr) -> Expr) -> Expr {
        let ty = if self.max_rows <= i32::MAX as u64 { Type::I32 } else { Type::I64 };
        self.add_up(input(Expr::leaf(ty, Op::One))).converted(Type::I64)
    }

    fn add_up(&mut self, input: Expr) -> Expr {
        let range = input.properties.range.and_then(|range| range.summed(self.max_rows));
        let range = range.filter(|range| range.fits(input.ty));
        self.accumulate(Reduction::Sum(input.ty), input).within(range)
    }

    fn sum(&mut self, argument: &Expr) -> Expr {
        let input = self.argument(argument);
        let total = input.properties.range.and_then(|range| range.summed(self.max_rows));
        if input.ty == Type::I128 && total.is_some_and(|total| total.fits(Type::I64)) {
            return self.add_up(input.converted(Type::I64)).converted(Type::I128);
        }
        if input.ty != Type::F64 {
            return self.add_up(input);
        }
        let sum = intern(&mut self.accumulators, (Reduction::FloatSum, input));
        let parts = [0, Type::F64.bytes()].map(|offset| self.read((sum, offset), Type::F64));
        Expr::call(&ADD, Type::F64, parts)
    }

    fn extreme(&mut self, reduction: fn(Type) -> Reduction, argument: &Expr) -> Expr {
        let input = self.argument(argument);
        let range = input.properties.range;
        let ty = match argument.ty {
            // There is no compare-and-swap narrower than 32 bits.
            ty if ty.bytes() < 4 => Type::I32,
            Type::I128 if range.is_some_and(|range| range.fits(Type::I64)) => Type::I64,
            ty => ty,
        };
        let input = input.converted(ty);
        let accumulator = intern(&mut self.accumulators, (reduction(ty), input));
        if ty == Type::Text {
            intern(&mut self.texts, [(accumulator, 0), (accumulator, offset_of!(Text, length))]);
        }
        self.read((accumulator, 0), ty).within(range).converted(argument.ty)
    }

    fn argument(&mut self, argument: &Expr) -> Expr {
        let argument = argument.bind(&self.columns);
        let (ty, properties) = (argument.ty, argument.properties);
        Expr::reference(ty, Op::Column(intern(&mut self.arguments, argument)), properties)
    }

    /// Returns a read of the accumulator.
    fn accumulate(&mut self, reduction: Reduction, input: Expr) -> Expr {
        let ty = input.ty;
        let accumulator = intern(&mut self.accumulators, (reduction, input));
        self.read((accumulator, 0), ty)
    }

    fn read(&mut self, field: Field, ty: Type) -> Expr {
        let column = Op::Column(intern(&mut self.reads, (field, ty)));
        Expr::known(ty, column, Interval::of_type(ty), false)
    }

    /// Whether a row's inputs are all that its accumulators need, and they hold no pointer.
    pub fn is_self_contained(&self) -> bool {
        self.texts.is_empty()
            && self.accumulators.iter().all(|(reduction, _)| *reduction != Reduction::VarianceShift)
    }

    /// Widest first, which aligns them all. A hashed key comes last, and so does its column.
    pub fn lay_out(&self, method: GroupMethod, soft_limit: Option<usize>) -> StateLayout {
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
        let is_hashed = matches!(method, GroupMethod::Hashed { .. });
        let key_bytes = if is_hashed { Type::U64.bytes() } else { 0 };
        let bytes = match (bytes + key_bytes).next_multiple_of(alignment.max(key_bytes)) {
            small @ 1..SECTOR_BYTES => small.next_power_of_two(),
            bytes => bytes,
        };
        let offset_of = |(at, offset): Field| accumulators[at].offset + offset;
        let reads = self.reads.iter().map(|&(field, _)| offset_of(field));
        StateLayout {
            method,
            columns: reads.chain(is_hashed.then_some(bytes - key_bytes)).collect(),
            texts: self.texts.iter().map(|fields| fields.map(offset_of)).collect(),
            bytes,
            accumulators,
            soft_limit,
        }
    }
}
