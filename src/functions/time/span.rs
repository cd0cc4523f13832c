//! Interval literals, and their sums with dates, times and timestamps.

use arrow::datatypes::{DataType, IntervalUnit};
use arrow::error::ArrowError::ComputeError;
use datafusion::common::ScalarValue;

use super::clock::{Clock, DAY, NANOS_PER_SECOND, multipliable};
use super::zone::Zone;
use crate::column::Type;
use crate::functions::arithmetic::{WithConstant, as_constant};
use crate::functions::bounds::{CHECK_TIMESTAMP, bounded, overlap};
use crate::functions::types::Typed;
use crate::ir::{Expr, Function, Interval, Ranges, device_functions};

pub const NANOS_PER_DAY: i128 = DAY * NANOS_PER_SECOND;

device_functions! {
    /// It takes the time, the ticks in a day, the zone's offset, then the months, days and ticks to add.
    ADD_INTERVAL = Function {
        range: sum_range,
        error: Some(|| ComputeError("Date arithmetic overflow, or Timestamp out of range".into())),
        ..Function::fallible("add_interval", "i64(i64, i64, i64, i64, i64, i64)")
    };
}

/// There is one only if no step comes near the end of the calendar.
fn sum_range(arg: Ranges) -> Option<Interval> {
    let (time, per_day, ticks) = (arg(0)?, arg(1)?, arg(5)?);
    // A day that the new month lacks moves back by up to three.
    let months = arg(3)?.times(Interval::new(28, 31))?.minus(Interval::new(0, 3))?;
    let steps = [time, months.times(per_day)?, arg(4)?.times(per_day)?, ticks];
    let reach: i128 = steps.iter().map(|step| step.min.abs().max(step.max.abs())).sum();
    let sum = steps.into_iter().try_fold(Interval::new(0, 0), Interval::plus);
    sum.filter(|_| reach <= 90_000_000 * per_day.min)
}

/// The value of an `INTERVAL` literal.
#[derive(Clone, Copy)]
pub struct Span {
    pub months: i128,
    pub days: i128,
    pub nanos: i128,
}

impl Span {
    /// An interval as an operand. No kernel computes with one, so it is only for [`Span::of`] to read.
    pub fn operand(literal: &ScalarValue) -> Option<Typed> {
        let (months, days, nanos) = match *literal {
            ScalarValue::IntervalYearMonth(Some(months)) => (months, 0, 0),
            ScalarValue::IntervalDayTime(Some(it)) => {
                (0, it.days, i64::from(it.milliseconds) * 1_000_000)
            }
            ScalarValue::IntervalMonthDayNano(Some(it)) => (it.months, it.days, it.nanoseconds),
            _ => return None,
        };
        let bits =
            i128::from(nanos) << 64 | i128::from(days as u32) << 32 | i128::from(months as u32);
        let data_type = DataType::Interval(IntervalUnit::MonthDayNano);
        Some(Typed { expr: Expr::number(Type::I128, bits), data_type })
    }

    pub fn of(operand: &Typed) -> Option<Self> {
        let DataType::Interval(_) = operand.data_type else { return None };
        let bits = as_constant(&operand.expr)?;
        Some(Self {
            months: (bits as i32).into(),
            days: ((bits >> 32) as i32).into(),
            nanos: bits >> 64,
        })
    }

    pub fn negated(self) -> Self {
        Self { months: -self.months, days: -self.days, nanos: -self.nanos }
    }

    /// `None` if the GPU cannot add it to this type.
    pub fn added_to(self, Typed { expr, data_type }: &Typed) -> Option<Expr> {
        let time = expr.clone().converted(Type::I64);
        let add = |time, per_day, offset, ticks: i128| {
            let constants =
                [per_day, offset, self.months, self.days, i64::try_from(ticks).ok()?.into()];
            let constants = constants.map(|constant| Expr::number(Type::I64, constant));
            Some(Expr::call(&ADD_INTERVAL, Type::I64, [&[time], &constants[..]].concat()))
        };
        // A date takes only whole days.
        let add_to_date = |date| add(date, 1, 0, self.nanos / NANOS_PER_DAY);
        if *data_type == DataType::Date32 {
            return Some(add_to_date(time)?.converted(expr.ty));
        }
        let clock = Clock::of(data_type)?;
        let (per_day, ticks) = (clock.ticks(DAY), self.nanos.div_euclid(clock.nanos_per_tick()));
        match data_type {
            DataType::Date64 => Some(add_to_date(time.over(per_day))?.times(per_day)),
            DataType::Timestamp(..) => match clock.zone {
                Zone::Fixed(offset) => add(time, per_day, clock.ticks(offset), ticks),
                Zone::Named(_) => Some(self.added_in_named_zone(time, clock, ticks)),
            },
            DataType::Time32(_) | DataType::Time64(_) => {
                Some(time.plus(ticks % per_day).floor_mod(per_day).converted(expr.ty))
            }
            _ => None,
        }
    }

    /// The months and then the days move the wall clock, which must show each result just once.
    fn added_in_named_zone(self, time: Expr, clock: Clock, ticks: i128) -> Expr {
        let check = |time, clock: Clock| {
            bounded(&CHECK_TIMESTAMP, time, overlap(clock.calendar(), multipliable(1)))
        };
        let mut seconds = check(time.clone(), clock).floor_div(clock.per_second);
        for step in [[self.months, 0], [0, self.days]].into_iter().filter(|step| *step != [0, 0]) {
            let constants = [DAY, 0, step[0], step[1], 0].map(|it| Expr::number(Type::I64, it));
            let operands = [&[clock.zone.to_local(seconds)], &constants[..]].concat();
            let moved = clock.zone.to_utc(Expr::call(&ADD_INTERVAL, Type::I64, operands));
            seconds = check(moved, Clock { per_second: 1, ..clock });
        }
        let sum = clock.with_seconds(time, seconds.converted(Type::I128)).plus(ticks);
        check(sum, clock).converted(Type::I64)
    }
}
