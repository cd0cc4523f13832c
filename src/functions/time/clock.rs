//! How a type counts time: its unit and its zone.

use arrow::datatypes::{DataType, TimeUnit};

use super::calendar::CALENDAR;
use super::zone::Zone;
pub use super::zone::{DAY, HOUR, MINUTE};
use crate::column::Type;
use crate::functions::arithmetic::{ADD, WithConstant};
use crate::ir::{Expr, Interval};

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
    pub zone: Zone,
}

impl Clock {
    pub fn of(data_type: &DataType) -> Option<Self> {
        let zone = match data_type {
            DataType::Timestamp(_, Some(name)) => Zone::of(name)?,
            _ => Zone::Fixed(0),
        };
        Some(Self { per_second: ticks_per_second(data_type)?, zone })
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
        match self.zone {
            Zone::Fixed(0) => time.floor_div(self.ticks(unit)),
            // Added to nanoseconds, the offset could overflow.
            zone => zone.to_local(time.floor_div(self.per_second)).floor_div(unit),
        }
    }

    /// The ticks since the last whole unit of so many seconds in the zone.
    pub fn since_whole(self, time: Expr, unit: i128) -> Expr {
        match self.zone {
            Zone::Fixed(offset) if offset % unit == 0 => time.floor_mod(self.ticks(unit)),
            _ => self.with_seconds(time.clone(), self.local(time, 1).floor_mod(unit)),
        }
    }

    /// Other seconds with the time's fraction of one, in their type.
    pub fn with_seconds(self, time: Expr, seconds: Expr) -> Expr {
        let (ty, fraction) = (seconds.ty, time.floor_mod(self.per_second));
        Expr::call(&ADD, ty, [seconds.times(self.per_second), fraction.converted(ty)])
    }

    pub fn date(self, time: Expr) -> Expr {
        self.local(time, DAY).converted(Type::I32)
    }
}
