//! `date_part`, which is also `extract`.

use arrow::compute::kernels::cast_utils::IntervalUnit;
use arrow::datatypes::DataType::{self, Date32, Date64, Duration, Time32, Time64, Timestamp};
use datafusion::functions::datetime::date_part::DatePartFunc;

use super::Implementation::Compose;
use super::{ScalarFunction, is, keyword};
use crate::column::Type;
use crate::functions::arithmetic::{DIVIDE, MULTIPLY, WithConstant};
use crate::functions::bounds::{NULL_OUTSIDE, bounded};
use crate::functions::time::calendar::{
    CALENDAR, DAY_OF_MONTH, DAY_OF_WEEK, DAY_OF_YEAR, MONTH, QUARTER, YEAR, thursday,
};
use crate::functions::time::clock::{Clock, DAY, HOUR, MINUTE, NANOS_PER_SECOND, ticks_per_second};
use crate::functions::types::Signature::Exact;
use crate::functions::types::Typed;
use crate::ir::{Expr, Function, Interval, device_functions};

pub const FUNCTIONS: &[ScalarFunction] = &[ScalarFunction {
    is: is::<DatePartFunc>,
    signature: Exact(&[DataType::is_string, DataType::is_temporal]),
    implementation: Compose(date_part),
}];

device_functions! {
    DURATION_SECONDS = Function::nullable("duration_seconds", "f64(i64, i64)");
}

#[derive(Clone, Copy)]
enum Part {
    OfDate(fn(Expr) -> Expr),
    /// Units of so many seconds, of which the next larger unit has `count`.
    OfClock {
        seconds: i128,
        count: i128,
    },
    /// The seconds with their fraction, in a unit of which a second has so many.
    Fraction(i128),
    Epoch,
}

fn date_part(args: &[Typed], result: &DataType) -> Option<Expr> {
    let (name, Typed { expr, data_type }) = (keyword(&args[0])?, &args[1]);
    let name = name.strip_prefix('\'').and_then(|name| name.strip_suffix('\'')).unwrap_or(&name);
    let time = expr.clone();
    let value = match (part_named(name)?, data_type) {
        (Part::Epoch, _) => return epoch(time, data_type),
        (_, Duration(_)) => whole_units(time, data_type, name)?,
        (Part::OfDate(part), Date32) => part(bounded(&NULL_OUTSIDE, time, CALENDAR)),
        (_, Date32) | (Part::Fraction(_), Date64) => time.times(0),
        (Part::OfDate(part), Date64 | Timestamp(..)) => {
            let (clock, time) = on_clock(time, data_type)?;
            part(clock.date(time))
        }
        (Part::OfDate(_), _) => return None,
        (Part::OfClock { seconds, count }, _) => {
            let (clock, time) = on_clock(time, data_type)?;
            clock.local(time, seconds).floor_mod(count)
        }
        (Part::Fraction(per_second), _) => {
            let (clock, time) = on_clock(time, data_type)?;
            let nanos = clock.since_whole(time, MINUTE).times(clock.nanos_per_tick());
            nanos.floor_div(NANOS_PER_SECOND / per_second)
        }
    };
    Some(value.converted(Type::of(result)?))
}

fn part_named(name: &str) -> Option<Part> {
    use IntervalUnit::*;
    use Part::*;
    fn of(function: &'static Function, date: Expr) -> Expr {
        Expr::call(function, Type::I32, [date])
    }
    Some(match (name.parse().ok(), name) {
        (Some(Year), _) => OfDate(|date| of(&YEAR, date)),
        (_, "quarter" | "qtr") => OfDate(|date| of(&QUARTER, date)),
        (Some(Month), _) => OfDate(|date| of(&MONTH, date)),
        (Some(Day), _) => OfDate(|date| of(&DAY_OF_MONTH, date)),
        (_, "doy") => OfDate(|date| of(&DAY_OF_YEAR, date)),
        (_, "dow") => OfDate(|date| of(&DAY_OF_WEEK, date)),
        (_, "isodow") => OfDate(|date| of(&DAY_OF_WEEK, date.plus(-1)).plus(1)),
        // An ISO week belongs to the year of its Thursday.
        (_, "isoyear") => OfDate(|date| of(&YEAR, thursday(date))),
        (Some(Week), _) => OfDate(|date| of(&DAY_OF_YEAR, thursday(date)).plus(6).floor_div(7)),
        (Some(Hour), _) => OfClock { seconds: HOUR, count: 24 },
        (Some(Minute), _) => OfClock { seconds: MINUTE, count: 60 },
        (Some(Second), _) => OfClock { seconds: 1, count: 60 },
        (Some(Millisecond), _) => Fraction(1_000),
        (Some(Microsecond), _) => Fraction(1_000_000),
        (Some(Nanosecond), _) => Fraction(NANOS_PER_SECOND),
        (_, "epoch") => Epoch,
        _ => return None,
    })
}

/// The type's clock, and the time in 64 bits. It is NULL where Arrow gives NULL for its parts.
fn on_clock(time: Expr, data_type: &DataType) -> Option<(Clock, Expr)> {
    let clock = Clock::of(data_type)?;
    let valid = match data_type {
        Time32(_) | Time64(_) => Interval::new(0, clock.ticks(DAY) - 1),
        _ => clock.calendar(),
    };
    Some((clock, bounded(&NULL_OUTSIDE, time.converted(Type::I64), valid)))
}

fn epoch(time: Expr, data_type: &DataType) -> Option<Expr> {
    let in_floats = |function, time: Expr, constant: i128| {
        Expr::call(function, Type::F64, [time.converted(Type::F64), Expr::float(constant as f64)])
    };
    Some(match (data_type, ticks_per_second(data_type)) {
        (Date32, _) => in_floats(&MULTIPLY, time, DAY),
        (Duration(_), per_second) => {
            Expr::call(&DURATION_SECONDS, Type::F64, [time, Expr::number(Type::I64, per_second?)])
        }
        (_, per_second) => in_floats(&DIVIDE, time, per_second?),
    })
}

/// A duration's part is its whole length in that unit.
fn whole_units(duration: Expr, data_type: &DataType, unit: &str) -> Option<Expr> {
    let seconds = match unit.parse().ok()? {
        IntervalUnit::Week => 7 * DAY,
        IntervalUnit::Day => DAY,
        IntervalUnit::Hour => HOUR,
        IntervalUnit::Minute => MINUTE,
        IntervalUnit::Second => 1,
        _ => return None,
    };
    let units = duration.over(seconds * ticks_per_second(data_type)?);
    Some(bounded(&NULL_OUTSIDE, units, Interval::of_type(Type::I32)?))
}
