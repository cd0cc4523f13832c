//! Functions that give a timestamp or a time.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::functions::datetime::date_bin::DateBinFunc;
use datafusion::functions::datetime::date_trunc::DateTruncFunc;
use datafusion::functions::datetime::to_timestamp::{
    ToTimestampFunc, ToTimestampMicrosFunc, ToTimestampMillisFunc, ToTimestampNanosFunc,
    ToTimestampSecondsFunc,
};

use super::Implementation::Compose;
use super::{ScalarFunction, is, is_scalar, keyword};
use crate::column::Type;
use crate::functions::arithmetic::{MODULO, SUBTRACT, WithConstant, as_constant, with_constant};
use crate::functions::bounds::{CHECK_TIMESTAMP, NULL_OUTSIDE, bounded, overlap};
use crate::functions::time::calendar::{PERIOD_START, thursday};
use crate::functions::time::clock::{
    Clock, DAY, HOUR, MINUTE, NANOS_PER_SECOND, multipliable, ticks_per_second,
};
use crate::functions::time::span::NANOS_PER_DAY;
use crate::functions::time::{Span, cast_time};
use crate::functions::types::Signature::{Exact, Variadic};
use crate::functions::types::Typed;
use crate::ir::{Expr, Function, Interval, device_functions};

pub const FUNCTIONS: &[ScalarFunction] = &[
    ScalarFunction {
        is: is::<DateTruncFunc>,
        signature: Exact(&[DataType::is_string, DataType::is_temporal]),
        implementation: Compose(date_trunc),
    },
    ScalarFunction {
        is: is::<DateBinFunc>,
        signature: Variadic(DataType::is_temporal),
        implementation: Compose(date_bin),
    },
    ScalarFunction {
        is: is::<ToTimestampFunc>,
        signature: Exact(&[DataType::is_integer]),
        implementation: Compose(|args, result| {
            let seconds = DataType::Timestamp(TimeUnit::Second, None);
            cast_time(
                cast_time(args[0].expr.clone(), &args[0].data_type, &seconds)?,
                &seconds,
                result,
            )
        }),
    },
    ScalarFunction {
        is: |udf| {
            is::<ToTimestampSecondsFunc>(udf)
                || is::<ToTimestampMillisFunc>(udf)
                || is::<ToTimestampMicrosFunc>(udf)
                || is::<ToTimestampNanosFunc>(udf)
        },
        signature: Exact(&[DataType::is_integer]),
        implementation: Compose(|args, result| {
            cast_time(args[0].expr.clone(), &args[0].data_type, result)
        }),
    },
];

device_functions! {
    BIN_MONTHS = Function::nullable("bin_months", "i64(i64, i64, i64)");
}

fn date_trunc(args: &[Typed], data_type: &DataType) -> Option<Expr> {
    let (unit, time, clock) = (keyword(&args[0])?, args[1].expr.clone(), Clock::of(data_type)?);
    let step = match unit.as_str() {
        "microsecond" => Some((clock.per_second / 1_000_000).max(1)),
        "millisecond" => Some((clock.per_second / 1_000).max(1)),
        "second" => Some(clock.ticks(1)),
        "minute" => Some(clock.ticks(MINUTE)),
        "hour" => Some(clock.ticks(HOUR)),
        "day" => Some(clock.ticks(DAY)),
        _ => None,
    };
    match (data_type, step) {
        (DataType::Timestamp(_, zone), Some(step))
            if zone.is_none() || step <= clock.ticks(MINUTE) =>
        {
            // For a scalar, DataFusion goes through nanoseconds here too.
            (!is_scalar(&args[1])).then(|| time.floor_to(step))
        }
        (DataType::Timestamp(..), _) => truncate_on_calendar(time, clock, &unit),
        (_, Some(step)) if step < clock.ticks(DAY) => Some(time.over(step).times(step)),
        _ => None,
    }
}

/// DataFusion does this in nanoseconds, and fails unless both the time and the result fit them.
fn truncate_on_calendar(time: Expr, clock: Clock, unit: &str) -> Option<Expr> {
    let time = bounded(&CHECK_TIMESTAMP, time, multipliable(clock.nanos_per_tick()));
    let instant = time.clone().floor_div(clock.per_second);
    let midnight = |date: Expr| date.converted(Type::I64).times(DAY);
    let period = |time, months| midnight(with_constant(&PERIOD_START, clock.date(time), months));
    let local_seconds = match unit {
        "hour" => clock.local(time, HOUR).times(HOUR),
        "day" => midnight(clock.date(time)),
        "week" => midnight(thursday(clock.date(time)).plus(-3)),
        "month" => period(time, 1),
        "quarter" => period(time, 3),
        "year" => period(time, 12),
        _ => return None,
    };
    let seconds = clock.zone.start_to_utc(local_seconds, instant);
    Some(bounded(&CHECK_TIMESTAMP, seconds, multipliable(NANOS_PER_SECOND)).times(clock.per_second))
}

/// DataFusion bins nanoseconds in UTC, and gives NULL wherever they overflow.
fn date_bin(args: &[Typed], data_type: &DataType) -> Option<Expr> {
    let nanos_per_tick = |data_type| Some(NANOS_PER_SECOND / ticks_per_second(data_type)?);
    let (Span { months, days, nanos }, scale) = (Span::of(&args[0])?, nanos_per_tick(data_type)?);
    let origin = match args.get(2) {
        Some(origin) => as_constant(&origin.expr)? * nanos_per_tick(&origin.data_type)?,
        None => 0,
    };
    let (origin, stride) = (i64::try_from(origin).ok()?.into(), days * NANOS_PER_DAY + nanos);
    let (time, is_timestamp) = (&args[1].expr, matches!(data_type, DataType::Timestamp(..)));
    let in_nanos = |valid: Interval| {
        let valid = Interval::new(-(-valid.min).div_euclid(scale), valid.max.div_euclid(scale));
        bounded(&NULL_OUTSIDE, time.clone().converted(Type::I64), valid).times(scale)
    };
    let longest = if is_timestamp { i64::MAX.into() } else { NANOS_PER_DAY - 1 };
    let start = if months > 0 && (days, nanos) == (0, 0) && is_timestamp {
        let [months, origin] = [months, origin].map(|constant| Expr::number(Type::I64, constant));
        Expr::call(&BIN_MONTHS, Type::I64, [in_nanos(multipliable(1)), months, origin])
    } else if months == 0 && (1..=longest).contains(&stride) {
        let elapsed = with_constant(&SUBTRACT, in_nanos(binnable(stride, origin)?), origin);
        elapsed.floor_to(stride).plus(origin)
    } else {
        return None;
    };
    let start = if is_timestamp { start } else { with_constant(&MODULO, start, NANOS_PER_DAY) };
    Some(start.over(scale).converted(time.ty))
}

/// The times for which 64 bits hold the bin's start, and both distances from the origin.
fn binnable(stride: i128, origin: i128) -> Option<Interval> {
    let all = multipliable(1);
    let Interval { min, max } = overlap(all, all.plus(Interval::new(origin, origin))?);
    Some(Interval::new(min + (origin - min).rem_euclid(stride), max))
}
