//! Time zones: from an instant to what the wall clock shows, and back. Both are seconds since 1970.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::timezone::Tz;
use chrono::{DateTime, Offset, TimeZone};
use parking_lot::Mutex;

use crate::column::Type;
use crate::functions::arithmetic::WithConstant;
use crate::ir::{Expr, Function, Interval, device_functions};

/// In seconds.
pub const MINUTE: i128 = 60;
pub const HOUR: i128 = 60 * MINUTE;
pub const DAY: i128 = 24 * HOUR;

/// The years 1800 to 2200. The database has no change outside them.
const CHANGES: Range<i64> = -5_364_662_400..7_258_118_400;
/// As in `kernels/dfcuda/sql/zone.cuh`, which describes the table.
const OFFSET_BITS: u32 = 20;

device_functions! {
    TO_LOCAL = Function {
        range: |arg| arg(0)?.plus(Interval::new(-DAY, DAY)),
        ..Function::strict("to_local", "i64(i64, Text)")
    };
    TO_UTC = Function::strict("to_utc", "i64(i64, Text)");
    START_TO_UTC = Function::strict("start_to_utc", "i64(i64, Text, i64)");
}

#[derive(Clone, Copy)]
pub enum Zone {
    /// The seconds by which it is ahead of UTC.
    Fixed(i128),
    /// A table of its offsets.
    Named(&'static [u8]),
}

impl Zone {
    pub fn of(name: &str) -> Option<Self> {
        // The database has some hundreds of names.
        static TABLES: Mutex<BTreeMap<String, &[u8]>> = Mutex::new(BTreeMap::new());
        let zone: Tz = name.parse().ok()?;
        Some(match fixed_offset(name) {
            Some(offset) => Self::Fixed(offset),
            None => {
                Self::Named(TABLES.lock().entry(name.into()).or_insert_with(|| table(zone).leak()))
            }
        })
    }

    pub fn to_local(self, instant: Expr) -> Expr {
        match self {
            Self::Fixed(offset) => instant.plus(offset),
            Self::Named(table) => Expr::call(&TO_LOCAL, Type::I64, [instant, Expr::text(table)]),
        }
    }

    /// It is past the calendar if the clock skips that time, or shows it twice.
    pub fn to_utc(self, local: Expr) -> Expr {
        match self {
            Self::Fixed(offset) => local.plus(-offset),
            Self::Named(table) => Expr::call(&TO_UTC, Type::I64, [local, Expr::text(table)]),
        }
    }

    /// For the start of a period that holds `instant`, where `date_trunc` has rules for such times.
    pub fn start_to_utc(self, local: Expr, instant: Expr) -> Expr {
        match self {
            Self::Fixed(_) => self.to_utc(local),
            Self::Named(table) => {
                Expr::call(&START_TO_UTC, Type::I64, [local, Expr::text(table), instant])
            }
        }
    }
}

/// The database cannot be listed, so each day is asked for its offset, and a change is bisected.
fn table(zone: Tz) -> Vec<u8> {
    let offset = |instant| {
        let time = DateTime::from_timestamp(instant, 0).unwrap_or_default().naive_utc();
        i64::from(zone.offset_from_utc_datetime(&time).fix().local_minus_utc())
    };
    let record = |start: i64, offset: i64| start << OFFSET_BITS | offset & ((1 << OFFSET_BITS) - 1);
    let (mut known, mut present) = (CHANGES.start, offset(CHANGES.start));
    let mut records = vec![record(i64::MIN >> OFFSET_BITS, present)];
    while known < CHANGES.end {
        let mut later = known + DAY as i64;
        if offset(later) != present {
            while later - known > 1 {
                let middle = known.midpoint(later);
                *if offset(middle) == present { &mut known } else { &mut later } = middle;
            }
            present = offset(later);
            records.push(record(later, present));
        }
        known = later;
    }
    records.into_iter().flat_map(i64::to_le_bytes).collect()
}

/// Arrow reads `+HH`, `+HHMM` and `+HH:MM`.
fn fixed_offset(zone: &str) -> Option<i128> {
    let (sign, digits) = match zone.split_at_checked(1)? {
        _ if matches!(zone, "UTC" | "Etc/UTC") => return Some(0),
        ("+", digits) => (1, digits),
        ("-", digits) => (-1, digits),
        _ => return None,
    };
    let digits: i128 = format!("{:0<4}", digits.replace(':', "")).parse().ok()?;
    Some(sign * (digits / 100 * HOUR + digits % 100 * MINUTE))
}
