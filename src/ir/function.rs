//! The functions in `kernels/dfcuda/sql` that an expression may call.

use super::expr::{Expr, Op};
use crate::column::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    pub name: &'static str,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// NULL exactly if an argument is.
    Strict,
    NeverNull,
    /// Strict but for some values, on which it fails the query.
    Fallible,
    /// Nothing is promised of when it is NULL.
    Other,
}

macro_rules! functions {
    ($kind:ident: $($constant:ident = $name:literal),* $(,)?) => {
        impl Function {
            $(pub const $constant: Self = Self { name: $name, kind: Kind::$kind };)*
        }
    };
}
functions! { Strict:
    NOT = "invert", EQUAL = "equal", LESS = "less", LIKE = "like", LIKE_PARTS = "like_parts",
    ADD = "add", SUBTRACT = "subtract", MULTIPLY = "multiply", NEGATE = "negate",
    CONVERT = "convert", REINTERPRET = "reinterpret", ONE_ZERO = "one_zero",
    ROUND_FLOAT = "round_float", DECIMAL_ROUND = "decimal_round", SQUARE_ROOT = "square_root",
    INVERT_BITS = "invert_bits", BIT_FIELD = "bit_field", HIGH_HALF = "high_half", LOW_HALF = "low_half",
    HASH = "hash", ORDINAL = "ordinal_of", GET = "get",
}
functions! { NeverNull:
    IS_NULL = "is_null", NOT_DISTINCT = "not_distinct", BIT_IS_CLEAR = "bit_is_clear",
    HASH_WITH_NULLS = "hash_with_nulls", HAS_BIT = "has_bit", NOT_IN_IS_UNKNOWN = "not_in_is_unknown",
    RUN_END = "run_end", RUN_SUM = "run_sum", RUN_MIN = "run_min", RUN_MAX = "run_max",
    // These give a list of rows, or a bitmap, whatever their type.
    HASHED_ROWS = "hashed_rows", SORTED_ROWS = "sorted_rows", SORTED_ROW = "sorted_row",
    ONLY_ROW = "only_row", MARKS_OF = "marks_of",
    // These give nothing.
    SET_BIT = "set_bit", PUT = "put", NOTE_PROBE = "note_probe",
    NOTE_RANK = "note_rank", RAISE_THRESHOLD = "raise_threshold",
}
functions! { Fallible:
    DIVIDE = "divide", MODULO = "modulo", TO_INTEGER = "to_integer", SUBSTRING = "substring",
    CHECKED_ADD = "checked_add", CHECKED_SUBTRACT = "checked_subtract",
    CHECKED_MULTIPLY = "checked_multiply", NARROW = "narrow",
    DECIMAL_ADD = "decimal_add", DECIMAL_SUBTRACT = "decimal_subtract",
    DECIMAL_MULTIPLY = "decimal_multiply", DECIMAL_DIVIDE = "decimal_divide",
    DECIMAL_MODULO = "decimal_modulo", CHECK_PRECISION = "check_precision", WIDE_MEAN = "wide_mean",
    DECIMAL_UPSCALE = "decimal_upscale",
}
functions! { Other:
    DAY_OF = "day_of", CLOCK_PART = "clock_part", DAY_OF_WEEK = "day_of_week",
    YEAR = "year", QUARTER = "quarter", MONTH = "month", DAY = "day",
    TAG_LOW = "tag_low", TAG_HIGH = "tag_high", UNTAG = "untag",
    WEIGHTED = "weighted", WEIGHTED_SQUARE = "weighted_square", SQUARED_DEVIATIONS = "squared_deviations",
    OFFSET_WITHIN = "offset_within", FIRST_MATCH = "first_match",
}

impl Function {
    pub fn call(self, ty: Type, args: impl Into<Vec<Expr>>) -> Expr {
        Expr::new(ty, Op::Call(self), args)
    }

    /// The same call without its checks, for arguments on which it cannot fail.
    pub fn unchecked(self, ty: Type, args: &[Expr]) -> Option<Expr> {
        let product = |pair: &[Expr]| Self::MULTIPLY.call(ty, pair);
        let aligned = |function: Self| function.call(ty, [&args[..2], &args[2..]].map(product));
        Some(match self {
            Self::DECIMAL_ADD => aligned(Self::ADD),
            Self::DECIMAL_SUBTRACT => aligned(Self::SUBTRACT),
            Self::CHECKED_ADD => Self::ADD.call(ty, args),
            Self::CHECKED_SUBTRACT => Self::SUBTRACT.call(ty, args),
            Self::CHECKED_MULTIPLY | Self::DECIMAL_MULTIPLY | Self::DECIMAL_UPSCALE => {
                product(args)
            }
            Self::TO_INTEGER | Self::NARROW => Self::CONVERT.call(ty, args),
            Self::CHECK_PRECISION => args[0].clone(),
            _ => return None,
        })
    }
}

pub fn set_bit(bitmap: &Expr, index: Expr) -> Expr {
    Function::SET_BIT.call(Type::Bool, [bitmap.clone(), index])
}

pub fn has_bit(bitmap: &Expr, index: Expr) -> Expr {
    Function::HAS_BIT.call(Type::Bool, [bitmap.clone(), index])
}
