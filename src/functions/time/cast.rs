//! Casts to and from dates, times, timestamps and durations, step for step as Arrow computes them.

use arrow::datatypes::DataType::{self, *};

use super::clock::{Clock, DAY, multipliable, ticks_per_second};
use super::zone::Zone;
use crate::column::Type;
use crate::functions::arithmetic::{CHECKED_MULTIPLY, TO_INTEGER, WithConstant, with_constant};
use crate::functions::bounds::{CHECK_CAST, bounded, overlap};
use crate::ir::{Expr, Interval};

/// `None` if the GPU has no such cast.
pub fn cast_time(value: Expr, from: &DataType, to: &DataType) -> Option<Expr> {
    let ty = Type::of(to)?;
    let counts_time = |ty: &DataType| *ty == Date32 || ticks_per_second(ty).is_some();
    let to_integer = |value| Expr::call(&TO_INTEGER, ty, [value]);
    let rescaled = |value| Some(rescale(value, ticks_per_day(from)?, ticks_per_day(to)?));
    Some(match (from, to) {
        (Int32, Date64) => cast_time(value, &Date32, to)?,
        _ if from.is_integer() && counts_time(to) || counts_time(from) && to.is_integer() => {
            to_integer(value)
        }
        (Timestamp(..) | Duration(_), Float32 | Float64) => value.converted(ty),
        (Date64, Date32) => to_integer(rescaled(value)?),
        (Date32 | Date64 | Timestamp(_, None), Timestamp(_, Some(_))) => {
            local_to_utc(rescaled(value)?, Clock::of(to)?)?
        }
        (Date32 | Date64 | Timestamp(..), Date64 | Timestamp(..)) | (Duration(_), Duration(_)) => {
            rescaled(value)?
        }
        (Timestamp(..), Date32) => {
            let clock = Clock::of(from)?;
            clock.date(bounded(&CHECK_CAST, value, clock.calendar()))
        }
        (Timestamp(..), Time32(_) | Time64(_)) => {
            let clock = Clock::of(from)?;
            let time = bounded(&CHECK_CAST, value, clock.calendar());
            rescaled(clock.since_whole(time, DAY))?.converted(ty)
        }
        _ => return None,
    })
}

fn ticks_per_day(data_type: &DataType) -> Option<i128> {
    if *data_type == Date32 { Some(1) } else { Some(DAY * ticks_per_second(data_type)?) }
}

/// A coarser unit rounds toward zero, even before 1970.
fn rescale(ticks: Expr, from: i128, to: i128) -> Expr {
    let ticks = ticks.converted(Type::I64);
    if to > from {
        with_constant(&CHECKED_MULTIPLY, ticks, to / from)
    } else {
        ticks.over(from / to)
    }
}

/// A timestamp that gains a zone keeps its reading on the wall clock.
fn local_to_utc(time: Expr, clock: Clock) -> Option<Expr> {
    let valid = overlap(clock.calendar(), multipliable(1));
    let Zone::Fixed(offset) = clock.zone else {
        let local = bounded(&CHECK_CAST, time.clone(), valid).floor_div(clock.per_second);
        let ticks = clock.with_seconds(time, clock.zone.to_utc(local).converted(Type::I128));
        return Some(bounded(&CHECK_CAST, ticks, valid).converted(Type::I64));
    };
    let offset = clock.ticks(offset);
    let bounds = overlap(valid, valid.plus(Interval::new(offset, offset))?);
    Some(bounded(&CHECK_CAST, time, bounds).plus(-offset))
}
