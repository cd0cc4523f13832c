//! What is certain of an expression's values before any row is seen. Kernels rely on it.

use super::expr::{Expr, Op};
use super::function::{Function, Kind};
use super::interval::Interval;
use super::literal::{Literal, Scalar};
use crate::column::Type;

/// Well inside the dates that have parts.
const ORDINARY_DAYS: Interval = Interval { least: -90_000_000, most: 90_000_000 };

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValueProperties {
    /// Of the values that are not NULL. `None` for floats and strings.
    pub range: Option<Interval>,
    pub nullable: bool,
    /// Whether it, or any part of it, can fail the query.
    pub can_fail: bool,
}

impl ValueProperties {
    /// Of a value that may come from either.
    pub fn or(self, other: Self) -> Self {
        Self {
            range: self.range.zip(other.range).map(|(a, b)| a.hull(b)),
            nullable: self.nullable || other.nullable,
            can_fail: self.can_fail || other.can_fail,
        }
    }

    pub fn of(ty: Type, op: &Op, args: &[Expr]) -> Self {
        let any_nullable = args.iter().any(|arg| arg.properties.nullable);
        let mut can_fail = args.iter().any(|arg| arg.properties.can_fail);
        let (range, nullable) = match op {
            Op::Literal(Literal::Known(Scalar::Bits(bits))) => (Some(exactly(ty, *bits)), false),
            Op::Literal(Literal::Known(Scalar::Text(_))) => (None, false),
            Op::Null => (Some(Interval::new(0, 0)), true),
            Op::One => (Some(Interval::new(1, 1)), false),
            Op::RowNumber | Op::Row(_) | Op::Scratch(_) | Op::Join(_) | Op::Lambda(_) => {
                (None, false)
            }
            Op::And | Op::Or => (None, any_nullable),
            Op::Within(range) => (Some(*range), any_nullable),
            Op::Stored { nullable, .. } => (None, *nullable || any_nullable),
            Op::Fetch(column) => {
                let range = column.statistics.range.as_ref().map(Interval::from);
                (range, column.statistics.nulls > 0 || any_nullable)
            }
            Op::Case => {
                let results = args.chunks(2).filter_map(<[Expr]>::last);
                let nullable = results.clone().any(|result| result.properties.nullable);
                let ranges = results.filter(|result| result.op != Op::Null);
                (
                    ranges.filter_map(|result| result.properties.range).reduce(Interval::hull),
                    nullable,
                )
            }
            Op::Call(function) => {
                let range = range_of_call(*function, args).filter(|range| range.fits(ty));
                let is_safe = range.is_some() || never_fails(*function, ty, args);
                can_fail |= function.kind == Kind::Fallible && !is_safe;
                let is_strict = function.kind == Kind::Strict || is_safe;
                (range, function.kind != Kind::NeverNull && (any_nullable || !is_strict))
            }
            _ => (None, true),
        };
        Self { range: Interval::of_type(ty).map(|all| range.unwrap_or(all)), nullable, can_fail }
    }
}

fn exactly(ty: Type, bits: u128) -> Interval {
    let unused = u128::BITS - 8 * ty.bytes() as u32;
    let number = match Interval::of_type(ty) {
        Some(all) if all.least < 0 => (bits << unused) as i128 >> unused,
        _ => (bits << unused >> unused) as i128,
    };
    Interval::new(number, number)
}

/// `Some` only if the call neither overflows 128 bits, nor fails, nor makes a NULL of its own.
pub fn range_of_call(function: Function, args: &[Expr]) -> Option<Interval> {
    let range = |at: usize| args.get(at)?.properties.range;
    let scaled = |at| range(at)?.times(range(at + 1)?);
    let divisor = |range: Option<Interval>| range.filter(|range| !range.contains(0));
    let days = || range(0).filter(|days| days.hull(ORDINARY_DAYS) == ORDINARY_DAYS);
    let part = |least, most| days().map(|_| Interval::new(least, most));
    match function {
        Function::CONVERT | Function::TO_INTEGER | Function::NARROW => range(0),
        Function::NEGATE => range(0)?.negated(),
        Function::ADD | Function::CHECKED_ADD => range(0)?.plus(range(1)?),
        Function::SUBTRACT | Function::CHECKED_SUBTRACT => range(0)?.plus(range(1)?.negated()?),
        Function::MULTIPLY
        | Function::CHECKED_MULTIPLY
        | Function::DECIMAL_MULTIPLY
        | Function::DECIMAL_UPSCALE => scaled(0),
        Function::DECIMAL_ADD => scaled(0)?.plus(scaled(2)?),
        Function::DECIMAL_SUBTRACT => scaled(0)?.plus(scaled(2)?.negated()?),
        Function::DIVIDE | Function::MODULO | Function::DECIMAL_ROUND => {
            let (dividend, divisor) = (range(0)?, divisor(range(1))?);
            if divisor.least > 0 {
                Some(dividend.hull(Interval::new(0, 0)))
            } else {
                dividend.mirrored()
            }
        }
        Function::DECIMAL_DIVIDE | Function::DECIMAL_MODULO => {
            divisor(scaled(2)).and(scaled(0)?.mirrored())
        }
        Function::CHECK_PRECISION => {
            let (value, bound) = (range(0)?, range(1)?);
            (value.mirrored()?.most < bound.least).then_some(value)
        }
        Function::YEAR => {
            let Interval { least, most } = days()?;
            let years = |days: i128| [days.div_euclid(365), days.div_euclid(366)];
            let (first, last) = (years(least).into_iter().min()?, years(most).into_iter().max()?);
            Some(Interval::new(1970 + first - 1, 1970 + last + 1))
        }
        Function::QUARTER => part(1, 4),
        Function::MONTH => part(1, 12),
        Function::DAY => part(1, 31),
        Function::DAY_OF_WEEK => part(0, 6),
        _ => None,
    }
}

/// For the results that have no range.
fn never_fails(function: Function, ty: Type, args: &[Expr]) -> bool {
    let is_from = |at: usize, least: i128| {
        args.get(at)
            .is_none_or(|arg| arg.properties.range.is_some_and(|range| range.least >= least))
    };
    match function {
        Function::DIVIDE | Function::MODULO => matches!(ty, Type::F32 | Type::F64),
        Function::SUBSTRING => is_from(1, -i128::from(i64::MAX)) && is_from(2, 0),
        _ => false,
    }
}
