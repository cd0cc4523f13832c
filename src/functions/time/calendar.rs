//! The device functions of a date, which is its days since 1970-01-01. Each takes a date that is
//! known to lie in [`CALENDAR`], give or take a week.

use crate::functions::arithmetic::WithConstant;
use crate::ir::{Expr, Function, Interval, Ranges, device_functions};

/// The dates that Arrow can take apart: the years -262143 to 262142.
pub const CALENDAR: Interval = Interval { min: -96_465_292, max: 95_026_236 };

const PART: &str = "i32(i32)";

device_functions! {
    YEAR = Function { range: year_range, ..Function::strict("year", PART) };
    QUARTER = Function { range: |_| Some(Interval::new(1, 4)), ..Function::strict("quarter", PART) };
    MONTH = Function { range: |_| Some(Interval::new(1, 12)), ..Function::strict("month", PART) };
    DAY_OF_MONTH = Function { range: |_| Some(Interval::new(1, 31)), ..Function::strict("day", PART) };
    DAY_OF_WEEK = Function { range: |_| Some(Interval::new(0, 6)), ..Function::strict("day_of_week", PART) };
    DAY_OF_YEAR = Function { range: |_| Some(Interval::new(1, 366)), ..Function::strict("day_of_year", PART) };
    PERIOD_START = Function {
        range: |arg| arg(0)?.minus(Interval::new(0, 365)),
        ..Function::strict("period_start", "i32(i32, i32)")
    };
}

fn year_range(arg: Ranges) -> Option<Interval> {
    let Interval { min, max } = arg(0)?;
    let years = |days: i128| [days.div_euclid(365), days.div_euclid(366)];
    let (first, last) = (years(min).into_iter().min()?, years(max).into_iter().max()?);
    Some(Interval::new(1970 + first - 1, 1970 + last + 1))
}

/// The Thursday of the date's week, which starts on Monday. Day 0 was a Thursday.
pub fn thursday(date: Expr) -> Expr {
    date.plus(3).floor_to(7)
}
