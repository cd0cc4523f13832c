//! Functions of dates and timestamps.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::functions::datetime::date_part::DatePartFunc;

use super::Implementation::Compose;
use super::{ScalarFunction, is};
use crate::column::Type;
use crate::functions::types::Signature::Exact;
use crate::functions::types::Typed;
use crate::ir::{Expr, Function, Interval, Ranges, device_functions};

pub const FUNCTIONS: &[ScalarFunction] = &[ScalarFunction {
    is: is::<DatePartFunc>,
    signature: Exact(&[DataType::is_string, DataType::is_temporal]),
    implementation: Compose(date_part),
}];

device_functions! {
    YEAR = Function { range: year_range, ..Function::nullable("year", "i32(i32)") };
    QUARTER = Function { range: |arg| part_range(arg, 1, 4), ..Function::nullable("quarter", "i32(i32)") };
    MONTH = Function { range: |arg| part_range(arg, 1, 12), ..Function::nullable("month", "i32(i32)") };
    DAY = Function { range: |arg| part_range(arg, 1, 31), ..Function::nullable("day", "i32(i32)") };
    DOW = Function { range: |arg| part_range(arg, 0, 6), ..Function::nullable("day_of_week", "i32(i32)") };
    DAY_OF = Function::nullable("day_of", "i32(i64, i64)");
    CLOCK_PART = Function::nullable("clock_part", "i32(i64, i64, i64)");
}

/// The argument's range, if it is well inside the dates that have parts. The others give NULL.
fn ordinary_days(arg: Ranges) -> Option<Interval> {
    arg(0).filter(|days| -90_000_000 <= days.min && days.max <= 90_000_000)
}

fn part_range(arg: Ranges, min: i128, max: i128) -> Option<Interval> {
    ordinary_days(arg).map(|_| Interval::new(min, max))
}

fn year_range(arg: Ranges) -> Option<Interval> {
    let Interval { min, max } = ordinary_days(arg)?;
    let years = |days: i128| [days.div_euclid(365), days.div_euclid(366)];
    let (first, last) = (years(min).into_iter().min()?, years(max).into_iter().max()?);
    Some(Interval::new(1970 + first - 1, 1970 + last + 1))
}

fn date_part(args: &[Typed]) -> Option<Expr> {
    let name = str::from_utf8(args[0].expr.as_text()?).ok()?.to_lowercase();
    let time = args[1].expr.clone();
    let ticks_per_second: i128 = match args[1].data_type {
        DataType::Date32 => return calendar_part(&name, time),
        DataType::Timestamp(TimeUnit::Second, None) => 1,
        DataType::Timestamp(TimeUnit::Millisecond, None) | DataType::Date64 => 1_000,
        DataType::Timestamp(TimeUnit::Microsecond, None) => 1_000_000,
        DataType::Timestamp(TimeUnit::Nanosecond, None) => 1_000_000_000,
        _ => return None,
    };
    let ticks = |seconds| Expr::number(Type::I64, seconds * ticks_per_second);
    let day = Expr::call(&DAY_OF, Type::I32, [time.clone(), ticks(86_400)]);
    let (seconds, units) = match name.as_str() {
        "hour" => (3600, 24),
        "minute" => (60, 60),
        _ => return calendar_part(&name, day),
    };
    let operands = [time, ticks(seconds), Expr::number(Type::I64, units)];
    Some(Expr::call(&CLOCK_PART, Type::I32, operands).only_if(day.is_not_null()))
}

fn calendar_part(name: &str, day: Expr) -> Option<Expr> {
    let function = match name {
        "year" => &YEAR,
        "quarter" => &QUARTER,
        "month" => &MONTH,
        "day" => &DAY,
        "dow" => &DOW,
        _ => return None,
    };
    Some(Expr::call(function, Type::I32, [day]))
}
