//! Typed expressions over one row. Every value may be NULL.

use std::sync::Arc;

use super::function::{CONVERT, EQUAL, Function, IS_NULL, LESS, NOT, Nulls, REINTERPRET, Rewrite};
use super::literal::{Literal, Scalar};
use super::properties::{Interval, ValueProperties};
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
    Call(&'static Function),
    /// The second argument is evaluated only if the first leaves the result open.
    And,
    Or,
    /// Pairs of condition and result, then the default. Only the branch taken is evaluated.
    Case,
    InList(Vec<Scalar>),
    /// Its argument, which is known to lie in this range.
    Within(Interval),
    /// The row of a dictionary's entries that holds its first argument. The second is their number.
    Code(Arc<ResidentColumn>),
    /// Only in a window. Lowering replaces it, so no kernel sees one.
    Window(WindowOp),

    /// How many rows of the source came before this one.
    RowNumber,
    /// A 32-bit row number: the source's, a match's, or a lambda's parameter.
    Row(RowVariable),
    /// Its argument, as a function of this row.
    Lambda(RowVariable),
    /// A column of the source chunk.
    Uploaded(usize),
    /// These two read the row that their argument numbers.
    Cached(Arc<ResidentColumn>),
    Materialized {
        stage: StageId,
        column: usize,
        nullable: bool,
    },
    /// The result of the pipeline's step with this index.
    Computed(usize),
    /// The value by which a variance shifts its group's values. The accumulator with this index
    /// holds it, and the argument sets it if the group has none yet.
    VarianceShift(usize),
    /// A scratch buffer or a join's index. These two are not values: only intrinsics take them.
    Scratch(ScratchId),
    Join(StageId),
}

/// Looks at a window's rows in their order. Positions and runs count from 0, as `i64`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WindowOp {
    /// The row's own.
    Position,
    /// The run that a position is in. The rows of one have the same values of this many first keys.
    RunAt(usize),
    /// The position where such a run starts. The run after the last starts at the end.
    RunStart(usize),
    /// Its first argument, of the row at the position that is its second.
    ValueAt,
    /// The first position from its first argument on at which its third is true, or else its second.
    /// The row's own is among them, and the test stays true from there on.
    Search,
    /// The position that a search is testing.
    Candidate,
}

impl WindowOp {
    pub fn of(self, args: impl Into<Vec<Expr>>) -> Expr {
        let args = args.into();
        let ty = if self == Self::ValueAt { args[0].ty } else { Type::I64 };
        Expr::new(ty, Op::Window(self), args)
    }
}

pub type StageId = usize;
pub type ScratchId = usize;

/// Names a row in a kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RowVariable(pub usize);

impl RowVariable {
    pub const SOURCE: Self = Self(0);

    pub fn row(self) -> Expr {
        Expr::leaf(Type::U32, Op::Row(self))
    }

    pub fn lambda(self, body: Expr) -> Expr {
        Expr::new(body.ty, Op::Lambda(self), [body])
    }
}

impl Expr {
    /// Drops the checks that the arguments' ranges make needless, and the search for a code that is known.
    pub fn new(ty: Type, op: Op, args: impl Into<Vec<Expr>>) -> Self {
        let args = args.into();
        if let Op::Call(Function { range, unchecked: Some(unchecked), .. }) = op
            && range(&|at| args.get(at)?.properties.range).is_some_and(|range| range.fits(ty))
        {
            return Self::rewritten(unchecked, ty, &args);
        }
        if let (Op::Code(entries), [Self { op: Op::Cached(read), args: code, .. }, _]) =
            (&op, &args[..])
            && read == entries
        {
            return code[0].clone();
        }
        Self { properties: derive_properties(ty, &op, &args), ty, op, args }
    }

    fn rewritten(rewrite: &Rewrite, ty: Type, args: &[Self]) -> Self {
        match rewrite {
            Rewrite::Argument(at) => args[*at].clone(),
            Rewrite::Call(function, parts) => {
                let parts = parts.iter().map(|part| Self::rewritten(part, ty, args));
                Self::call(function, ty, Vec::from_iter(parts))
            }
        }
    }

    pub fn call(function: &'static Function, ty: Type, args: impl Into<Vec<Expr>>) -> Self {
        Self::new(ty, Op::Call(function), args)
    }

    /// A leaf that refers to a value computed elsewhere, which has these properties.
    pub fn reference(ty: Type, op: Op, properties: ValueProperties) -> Self {
        let properties = ValueProperties { can_fail: false, ..properties };
        Self { ty, op, args: Vec::new(), properties }
    }

    /// The same, given what is known of the value.
    pub fn known(ty: Type, op: Op, range: Option<Interval>, nullable: bool) -> Self {
        Self::reference(ty, op, ValueProperties { range, nullable, can_fail: false })
    }

    pub fn leaf(ty: Type, op: Op) -> Self {
        Self::new(ty, op, [])
    }

    pub fn column(ty: Type, index: usize) -> Self {
        Self::leaf(ty, Op::Column(index))
    }

    /// A column for each expression, numbered from `first`.
    pub fn columns_for(exprs: &[Self], first: usize) -> Vec<Self> {
        exprs.iter().zip(first..).map(|(expr, at)| Self::column(expr.ty, at)).collect()
    }

    pub fn null(ty: Type) -> Self {
        Self::leaf(ty, Op::Null)
    }

    /// A literal of any type but text, given its bits.
    pub fn number(ty: Type, bits: i128) -> Self {
        Self::leaf(ty, Op::Literal(Literal::Known(Scalar::Bits(bits as u128))))
    }

    pub fn count(count: usize) -> Self {
        Self::number(Type::U32, count as i128)
    }

    pub fn u64(number: u64) -> Self {
        Self::number(Type::U64, number.into())
    }

    pub fn float(value: f64) -> Self {
        Self::number(Type::F64, value.to_bits().into())
    }

    pub fn boolean(value: bool) -> Self {
        Self::number(Type::Bool, value.into())
    }

    pub fn text(bytes: &[u8]) -> Self {
        Self::leaf(Type::Text, Op::Literal(Literal::Known(Scalar::Text(bytes.into()))))
    }

    pub fn and(self, other: Self) -> Self {
        Self::new(Type::Bool, Op::And, [self, other])
    }

    /// As a balanced tree, since a join may have any number of keys.
    pub fn all(tests: &[Self]) -> Self {
        match tests {
            [] => Self::boolean(true),
            [test] => test.clone(),
            _ => {
                let (first, rest) = tests.split_at(tests.len().div_ceil(2));
                Self::all(first).and(Self::all(rest))
            }
        }
    }

    pub fn not(self) -> Self {
        Self::call(&NOT, Type::Bool, [self])
    }

    pub fn is_null(&self) -> Self {
        Self::call(&IS_NULL, Type::Bool, [self.clone()])
    }

    pub fn is_not_null(&self) -> Self {
        self.is_null().not()
    }

    /// This predicate, with false in place of NULL.
    pub fn or_false(self) -> Self {
        if self.properties.nullable {
            Self::boolean(true).if_else(self, Self::boolean(false))
        } else {
            self
        }
    }

    pub fn equals(self, other: Self) -> Self {
        Self::call(&EQUAL, Type::Bool, [self, other])
    }

    pub fn less_than(self, other: Self) -> Self {
        Self::call(&LESS, Type::Bool, [self, other])
    }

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
        if self.ty == ty { self } else { Self::call(&CONVERT, ty, [self]) }
    }

    pub fn reinterpreted(self, ty: Type) -> Self {
        if self.ty == ty { self } else { Self::call(&REINTERPRET, ty, [self]) }
    }

    /// This value, which the caller knows to lie in `range`.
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

    /// This expression, evaluated on `row` instead of the source's row.
    pub fn at(&self, row: &Self) -> Self {
        self.replace(&mut |part| (part.op == Op::Row(RowVariable::SOURCE)).then(|| row.clone()))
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

    pub fn any(&self, test: &mut impl FnMut(&Self) -> bool) -> bool {
        test(self) || self.args.iter().any(|arg| arg.any(test))
    }

    pub fn makes_text(&self) -> bool {
        self.properties.can_fail
            && self.any(&mut |part| matches!(part.op, Op::Call(it) if it.makes_text))
    }

    pub fn size(&self) -> usize {
        1 + self.args.iter().map(Self::size).sum::<usize>()
    }

    pub fn as_column(&self) -> Option<usize> {
        if let Op::Column(index) = self.op { Some(index) } else { None }
    }

    pub fn as_text(&self) -> Option<&[u8]> {
        let Op::Literal(Literal::Known(Scalar::Text(text))) = &self.op else { return None };
        Some(text)
    }

    pub fn conjuncts(self) -> Vec<Self> {
        match self.op {
            Op::And => self.args.into_iter().flat_map(Self::conjuncts).collect(),
            _ => vec![self],
        }
    }

    /// Whether it only reads a value, so that it can wait until it is used.
    pub fn is_trivial(&self) -> bool {
        let reads = match self.op {
            Op::Call(function) => function.is_trivial,
            _ => matches!(self.op, Op::Cached(_) | Op::Materialized { .. } | Op::Within(_)),
        };
        self.args.is_empty() || reads && self.args.iter().all(Self::is_trivial)
    }

    /// Whether it depends on nothing that a pipeline's steps give.
    pub fn is_of_source_row(&self) -> bool {
        !self.any(&mut |part| match part.op {
            Op::Row(variable) => variable != RowVariable::SOURCE,
            Op::Computed(_) | Op::Uploaded(_) | Op::RowNumber | Op::Lambda(_) => true,
            _ => false,
        })
    }
}

fn derive_properties(ty: Type, op: &Op, args: &[Expr]) -> ValueProperties {
    let any_nullable = args.iter().any(|arg| arg.properties.nullable);
    let mut can_fail = args.iter().any(|arg| arg.properties.can_fail);
    let (range, nullable) = match op {
        Op::Literal(Literal::Known(Scalar::Bits(bits))) => {
            (Some(Interval::of_bits(ty, *bits)), false)
        }
        Op::Literal(Literal::Known(Scalar::Text(_))) => (None, false),
        Op::Null => (Some(Interval::new(0, 0)), true),
        Op::One => (Some(Interval::new(1, 1)), false),
        Op::RowNumber | Op::Row(_) | Op::Scratch(_) | Op::Join(_) | Op::Lambda(_) => (None, false),
        Op::And | Op::Or => (None, any_nullable),
        Op::Within(range) => (Some(*range), any_nullable),
        Op::Code(entries) => (Some(Interval::below(entries.rows)), any_nullable),
        Op::Window(WindowOp::ValueAt) => (args[0].properties.range, any_nullable),
        Op::Window(_) => (Interval::of_type(Type::U32), false),
        Op::Materialized { nullable, .. } => (None, *nullable || any_nullable),
        Op::Cached(column) => {
            let range = column.statistics.range.as_ref().map(Interval::from);
            (range, column.statistics.nulls > 0 || any_nullable)
        }
        Op::Case => {
            let results = args.chunks(2).filter_map(<[Expr]>::last);
            let nullable = results.clone().any(|result| result.properties.nullable);
            let values = results.filter(|result| result.op != Op::Null);
            (values.filter_map(|value| value.properties.range).reduce(Interval::union), nullable)
        }
        Op::Call(function) => {
            let arg = |at: usize| args.get(at)?.properties.range;
            let range = (function.range)(&arg).filter(|range| range.fits(ty));
            let is_safe = range.is_some() || (function.is_safe)(ty, &arg);
            can_fail |= function.is_fallible && !is_safe;
            // A call that fails gives NULL, since the launch runs on.
            let may_make_null = function.is_fallible || function.nulls == Nulls::Unknown;
            (range, function.nulls != Nulls::Never && (any_nullable || may_make_null && !is_safe))
        }
        _ => (None, true),
    };
    let range = Interval::of_type(ty).map(|all| range.unwrap_or(all));
    ValueProperties { range, nullable, can_fail }
}

/// The index of `item` in `items`, to which it is added if it is new.
pub fn intern<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}
