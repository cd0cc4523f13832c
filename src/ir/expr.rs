//! Typed expressions over one row. Every value may be NULL.

use std::sync::Arc;

use super::function::Function;
use super::interval::Interval;
use super::literal::{Literal, Scalar};
use super::program::{ScratchId, StageId};
use super::properties::{ValueProperties, range_of_call};
use crate::column::{ResidentColumn, Type};

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub ty: Type,
    pub op: Op,
    pub args: Vec<Expr>,
    pub properties: ValueProperties,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// A column of the operator's input. Binding replaces it, so no kernel sees one.
    Column(usize),
    /// Passed as an argument, so that new values need no new kernel.
    Literal(Literal),
    Null,
    /// The number 1, for counting.
    One,
    Call(Function),
    /// The second argument is evaluated only if the first leaves the result open.
    And,
    Or,
    /// Pairs of condition and result, then the default. Only the branch taken is evaluated.
    Case,
    InList(Vec<Literal>),
    /// Its argument, which is known to lie in this range.
    Within(Interval),

    /// How many rows of the source came before this one.
    RowNumber,
    /// A 32-bit row number: the source's, a match's, or a lambda's parameter.
    Row(Variable),
    /// Its argument, as a function of this row.
    Lambda(Variable),
    /// A column of the source chunk.
    Uploaded(usize),
    /// These two read the row that their argument numbers.
    Fetch(Arc<ResidentColumn>),
    Stored {
        stage: StageId,
        column: usize,
        nullable: bool,
    },
    /// The result of the pipeline's step with this index.
    Computed(usize),
    /// In an accumulator's input: the value of the accumulator with this index, which the argument
    /// sets if the row's group has none yet.
    Pivot(usize),
    /// These two are no values, but arguments of the functions that use them.
    Scratch(ScratchId),
    Join(StageId),
}

/// Names a row in a kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Variable(pub usize);

impl Variable {
    pub const SOURCE: Self = Self(0);

    pub fn row(self) -> Expr {
        Expr::leaf(Type::U32, Op::Row(self))
    }

    pub fn lambda(self, body: Expr) -> Expr {
        Expr::new(body.ty, Op::Lambda(self), [body])
    }
}

impl Expr {
    /// Drops the checks that the arguments' ranges make needless.
    pub fn new(ty: Type, op: Op, args: impl Into<Vec<Expr>>) -> Self {
        let args = args.into();
        if let Op::Call(function) = op
            && range_of_call(function, &args).is_some_and(|range| range.fits(ty))
            && let Some(unchecked) = function.unchecked(ty, &args)
        {
            return unchecked;
        }
        Self { properties: ValueProperties::of(ty, &op, &args), ty, op, args }
    }

    /// A leaf that stands for a value of which these properties hold.
    pub fn standing_for(ty: Type, op: Op, properties: ValueProperties) -> Self {
        Self {
            ty,
            op,
            args: Vec::new(),
            properties: ValueProperties { can_fail: false, ..properties },
        }
    }

    pub fn leaf(ty: Type, op: Op) -> Self {
        Self::new(ty, op, [])
    }

    pub fn column(ty: Type, index: usize) -> Self {
        Self::leaf(ty, Op::Column(index))
    }

    pub fn null(ty: Type) -> Self {
        Self::leaf(ty, Op::Null)
    }

    pub fn number(ty: Type, bits: u128) -> Self {
        Self::leaf(ty, Op::Literal(Literal::Known(Scalar::Bits(bits))))
    }

    pub fn whole(ty: Type, number: i128) -> Self {
        Self::number(ty, number as u128)
    }

    pub fn count(count: usize) -> Self {
        Self::number(Type::U32, count as u128)
    }

    pub fn float(value: f64) -> Self {
        Self::number(Type::F64, value.to_bits().into())
    }

    pub fn truth(value: bool) -> Self {
        Self::number(Type::Bool, value.into())
    }

    pub fn and(self, other: Self) -> Self {
        Self::new(Type::Bool, Op::And, [self, other])
    }

    pub fn inverted(self) -> Self {
        Function::NOT.call(Type::Bool, [self])
    }

    pub fn tested_for_null(self) -> Self {
        Function::IS_NULL.call(Type::Bool, [self])
    }

    pub fn tested_for_value(self) -> Self {
        self.tested_for_null().inverted()
    }

    /// False, where it would be NULL.
    pub fn or_false(self) -> Self {
        if self.properties.nullable {
            Self::truth(true).if_else(self, Self::truth(false))
        } else {
            self
        }
    }

    pub fn equals(self, other: Self) -> Self {
        Function::EQUAL.call(Type::Bool, [self, other])
    }

    pub fn less_than(self, other: Self) -> Self {
        Function::LESS.call(Type::Bool, [self, other])
    }

    /// This value where `condition` is true, and `other` elsewhere.
    pub fn if_else(self, condition: Self, other: Self) -> Self {
        Self::new(self.ty, Op::Case, [condition, self, other])
    }

    /// This value where `condition` is true, and NULL elsewhere.
    pub fn only_if(self, condition: Self) -> Self {
        let null = Self::null(self.ty);
        self.if_else(condition, null)
    }

    /// Integers wrap, and floats round.
    pub fn converted(self, ty: Type) -> Self {
        if self.ty == ty { self } else { Function::CONVERT.call(ty, [self]) }
    }

    /// The same bits, as a type of the same size.
    pub fn reinterpreted(self, ty: Type) -> Self {
        if self.ty == ty { self } else { Function::REINTERPRET.call(ty, [self]) }
    }

    /// The caller vouches for the range.
    pub fn within(self, range: Option<Interval>) -> Self {
        match range {
            Some(range) if self.properties.range != Some(range) => {
                Self::new(self.ty, Op::Within(range), [self])
            }
            _ => self,
        }
    }

    /// Replaces each column by the expression for it.
    pub fn bind(&self, columns: &[Self]) -> Self {
        self.replace(&mut |part| Some(columns[part.as_column()?].clone()))
    }

    /// What it is for `row` instead of the source's row.
    pub fn at(&self, row: &Self) -> Self {
        self.replace(&mut |part| (part.op == Op::Row(Variable::SOURCE)).then(|| row.clone()))
    }

    /// Replaces the outermost parts for which `replacement` has one.
    pub fn replace(&self, replacement: &mut impl FnMut(&Self) -> Option<Self>) -> Self {
        match replacement(self) {
            Some(replaced) => replaced,
            None if self.args.is_empty() => self.clone(),
            None => {
                let args: Vec<_> = self.args.iter().map(|arg| arg.replace(replacement)).collect();
                Self::new(self.ty, self.op.clone(), args)
            }
        }
    }

    /// Whether the test holds for it or any part of it.
    pub fn any(&self, test: &mut impl FnMut(&Self) -> bool) -> bool {
        test(self) || self.args.iter().any(|arg| arg.any(test))
    }

    pub fn as_column(&self) -> Option<usize> {
        if let Op::Column(index) = self.op { Some(index) } else { None }
    }

    /// The terms that AND joins.
    pub fn conjuncts(self) -> Vec<Self> {
        match self.op {
            Op::And => self.args.into_iter().flat_map(Self::conjuncts).collect(),
            _ => vec![self],
        }
    }

    /// Whether it only reads a value, so that it can wait until it is used.
    pub fn is_read(&self) -> bool {
        let reads = matches!(
            self.op,
            Op::Fetch(_)
                | Op::Stored { .. }
                | Op::Within(_)
                | Op::Call(Function::GET | Function::CONVERT)
        );
        self.args.is_empty() || reads && self.args.iter().all(Self::is_read)
    }

    /// Whether it depends on nothing that a pipeline's steps give.
    pub fn is_of_source_row(&self) -> bool {
        !self.any(&mut |part| match part.op {
            Op::Row(variable) => variable != Variable::SOURCE,
            _ => {
                matches!(part.op, Op::Computed(_) | Op::Uploaded(_) | Op::RowNumber | Op::Lambda(_))
            }
        })
    }
}

/// The index of `item` in `items`, to which it is added if it is new.
pub fn intern<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}
