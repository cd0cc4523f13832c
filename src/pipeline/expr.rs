//! Typed expressions over one row. Every value may be NULL.

use super::literal::{Literal, Scalar};
use super::program::StageId;
use crate::column::Type;

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub ty: Type,
    pub op: Op,
    pub args: Vec<Expr>,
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
    /// NULL if any argument is, unless the function says otherwise.
    Call(Function),
    /// The second argument is evaluated only if the first leaves the result open.
    And,
    Or,
    /// Pairs of condition and result, then the default. Only the branch taken is evaluated.
    Case,
    InList(Vec<Literal>),

    /// How many rows of the source came before this one.
    RowNumber,
    /// A column of the source chunk.
    Uploaded(usize),
    Fetch(std::sync::Arc<crate::column::ResidentColumn>),
    Stored {
        stage: StageId,
        column: usize,
        row: Row,
    },
    /// The result of the pipeline's step with this index.
    Computed(usize),
    /// Whether any build row with the first argument as its hash meets the second.
    HasMatch(StageId),
    /// In an accumulator's input: the value of the accumulator with this index, which the argument
    /// sets if the row's group has none yet.
    Pivot(usize),
    /// Whether a probe has marked the source row.
    WasMatched(StageId),
    /// Whether NULLs leave NOT IN unknown for the source row, whose hash is the argument.
    NotInIsUnknown(StageId),
}

/// Which of a stage's rows is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Row {
    Source,
    Match,
    /// The match of an outer join, which may be missing.
    OptionalMatch,
}

/// A function in `kernels/dfcuda/sql`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Function {
    pub(super) name: &'static str,
    pub(super) can_fail: bool,
}

macro_rules! functions {
    ($can_fail:literal: $($constant:ident = $name:literal),* $(,)?) => {
        impl Function {
            $(pub const $constant: Self = Self { name: $name, can_fail: $can_fail };)*
        }
    };
}
functions! { false:
    NOT = "invert", IS_NULL = "is_null",
    EQUAL = "equal", LESS = "less", NOT_DISTINCT = "not_distinct", LIKE = "like",
    ADD = "add", SUBTRACT = "subtract", MULTIPLY = "multiply", NEGATE = "negate",
    CONVERT = "convert", REINTERPRET = "reinterpret", ROUND_FLOAT = "round_float", DECIMAL_ROUND = "decimal_round",
    DAY_OF = "day_of", CLOCK_PART = "clock_part", DAY_OF_WEEK = "day_of_week",
    YEAR = "year", QUARTER = "quarter", MONTH = "month", DAY = "day",
    BIT_IS_CLEAR = "bit_is_clear", INVERT_BITS = "invert_bits",
    TAG_LOW = "tag_low", TAG_HIGH = "tag_high", UNTAG = "untag",
    HIGH_HALF = "high_half", LOW_HALF = "low_half", SQUARE_ROOT = "square_root",
    WEIGHTED = "weighted", WEIGHTED_SQUARE = "weighted_square", SQUARED_DEVIATIONS = "squared_deviations",
    HASH = "hash", HASH_WITH_NULLS = "hash_with_nulls",
}
functions! { true:
    DIVIDE = "divide", MODULO = "modulo", TO_INTEGER = "to_integer", SUBSTRING = "substring",
    DECIMAL_ADD = "decimal_add", DECIMAL_SUBTRACT = "decimal_subtract",
    DECIMAL_MULTIPLY = "decimal_multiply", DECIMAL_DIVIDE = "decimal_divide",
    DECIMAL_MODULO = "decimal_modulo", CHECK_PRECISION = "check_precision", WIDE_MEAN = "wide_mean",
}

impl Function {
    pub fn call(self, ty: Type, args: impl Into<Vec<Expr>>) -> Expr {
        Expr::new(ty, Op::Call(self), args)
    }
}

impl Expr {
    pub fn new(ty: Type, op: Op, args: impl Into<Vec<Expr>>) -> Self {
        Self { ty, op, args: args.into() }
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

    /// Replaces each column by the expression for it.
    pub fn bind(&self, columns: &[Self]) -> Self {
        match &self.op {
            Op::Column(index) => columns[*index].clone(),
            op => {
                let args: Vec<_> = self.args.iter().map(|arg| arg.bind(columns)).collect();
                Self::new(self.ty, op.clone(), args)
            }
        }
    }
}

/// The index of `item` in `items`, to which it is added if it is new.
pub fn intern<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}
