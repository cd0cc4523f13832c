//! How a type counts time: its unit and its zone.

use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, TimeUnit};

use super::calendar::CALENDAR;
use crate::column::Type;
use crate::functions::arithmetic::WithConstant;
use crate::ir::{Expr, Interval};

/// In seconds.
pub const MINUTE: i128 = 60;
pub const HOUR: i128 = 60 * MINUTE;
pub const DAY: i128 = 24 * HOUR;
pub const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// `None` for a type that does not count seconds or parts of one.
pub fn ticks_per_second(data_type: &DataType) -> Option<i128> {
    use DataType::{Date64, Duration, Time32, Time64, Timestamp};
    match data_type {
        Date64 => Some(1_000),
        Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => Some(match unit {
            TimeUnit::Second => 1,
            TimeUnit::Millisecond => 1_000,
            TimeUnit::Microsecond => 1_000_000,
            TimeUnit::Nanosecond => NANOS_PER_SECOND,
        }),
        _ => None,
    }
}

/// The numbers whose product with `factor` fits 64 bits.
pub fn multipliable(factor: i128) -> Interval {
    Interval::new(i128::from(i64::MIN) / factor, i128::from(i64::MAX) / factor)
}

#[derive(Clone, Copy)]
pub struct Clock {
    pub per_second: i128,
    /// The seconds by which its zone is ahead of UTC.
    pub offset: i128,
}

impl Clock {
    /// `None` also for a zone whose offset may change.
    pub fn of(data_type: &DataType) -> Option<Self> {
        let offset = match data_type {
            DataType::Timestamp(_, Some(zone)) => fixed_offset(zone)?,
            _ => 0,
        };
        Some(Self { per_second: ticks_per_second(data_type)?, offset })
    }

    pub fn ticks(self, seconds: i128) -> i128 {
        seconds * self.per_second
    }

    pub fn nanos_per_tick(self) -> i128 {
        NANOS_PER_SECOND / self.per_second
    }

    /// The times whose date in UTC lies in [`CALENDAR`].
    pub fn calendar(self) -> Interval {
        Interval::new(self.ticks(CALENDAR.min * DAY), self.ticks((CALENDAR.max + 1) * DAY) - 1)
    }

    /// How many whole units of so many seconds have passed in the zone since 1970.
    pub fn local(self, time: Expr, unit: i128) -> Expr {
        match self.offset {
            0 => time.floor_div(self.ticks(unit)),
            // Added to nanoseconds, the offset could overflow.
            offset => time.floor_div(self.per_second).plus(offset).floor_div(unit),
        }
    }

    pub fn date(self, time: Expr) -> Expr {
        self.local(time, DAY).converted(Type::I32)
    }
}

/// Arrow reads `+HH`, `+HHMM` and `+HH:MM`.
fn fixed_offset(zone: &str) -> Option<i128> {
    zone.parse::<Tz>().ok()?;
    let (sign, digits) = match zone.split_at_checked(1)? {
        _ if matches!(zone, "UTC" | "Etc/UTC") => return Some(0),
        ("+", digits) => (1, digits),
        ("-", digits) => (-1, digits),
        _ => return None,
    };
    let digits: i128 = format!("{:0<4}", digits.replace(':', "")).parse().ok()?;
    Some(sign * (digits / 100 * HOUR + digits % 100 * MINUTE))
}
