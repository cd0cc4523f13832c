use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::arrow::datatypes::TimeUnit::*;

use super::{check_all, check_on_cpu, check_ranges, each, interpreted};
use crate::expressions::{check, check_failures};
use crate::support::Pair;

const ROWS: usize = 600;
const DAY: i64 = 86_400;
const GIGA: i64 = 1_000_000_000;
/// The ends of Arrow's calendar.
const FIRST_DAY: i64 = -96_465_292;
const LAST_DAY: i64 = 95_026_236;

/// These lie between 1700 and 2250. Each `far` column also has the extremes of its type.
const TIMESTAMPS: [&str; 7] = ["s", "ms", "us", "ns", "utc", "east", "west"];
const TIMES: [&str; 4] = ["time_s", "time_ms", "time_us", "time_ns"];

fn times() -> Pair {
    // The days around 1970, leap days, the ends of months, and years whose first ISO week is odd.
    let days = [
        -25_509, -25_508, -366, -4, -1, 0, 30, 58, 11_016, 11_047, 14_244, 14_612, 16_800, 18_627,
        19_753, 19_782,
    ];
    let of_day = [0, 1, 999_999_999, 3_600 * GIGA, 45_296_789_012_345, DAY * GIGA - 1];
    let chosen = days.iter().flat_map(|day| of_day.map(|nanos| day * DAY * GIGA + nanos));
    let spread = (-250..).map(|step| step * 33_456_789_123_456_789);
    let nanos = Vec::from_iter(chosen.chain(spread).take(ROWS));

    let column = |values: Vec<i64>, ty: DataType| {
        let values = values.into_iter().cycle().take(ROWS).enumerate();
        let values = Int64Array::from_iter(values.map(|(row, it)| (row % 53 != 52).then_some(it)));
        let storage = if ty.primitive_width() == Some(4) { Int32 } else { Int64 };
        cast(&cast(&values, &storage).unwrap(), &ty).unwrap()
    };
    let ticks = |unit: i64| Vec::from_iter(nanos.iter().map(|nanos| nanos.div_euclid(unit)));
    let clock =
        |unit: i64| Vec::from_iter(nanos.iter().map(|nanos| nanos.rem_euclid(DAY * GIGA) / unit));
    let far = |per_day: i64| {
        let (first, end) = (FIRST_DAY * per_day, (LAST_DAY + 1) * per_day);
        vec![
            i64::MIN,
            first - 1,
            first,
            -1,
            0,
            end - 1,
            end,
            i64::MAX,
            i32::MIN.into(),
            i32::MAX.into(),
        ]
    };
    let zoned = |unit, zone: &str| Timestamp(unit, Some(zone.into()));
    let columns = [
        ("id", Arc::new(Int64Array::from_iter_values(0..ROWS as i64)) as ArrayRef),
        ("d", column(ticks(DAY * GIGA), Date32)),
        ("d64", column(ticks(1_000_000), Date64)),
        ("s", column(ticks(GIGA), Timestamp(Second, None))),
        ("ms", column(ticks(1_000_000), Timestamp(Millisecond, None))),
        ("us", column(ticks(1_000), Timestamp(Microsecond, None))),
        ("ns", column(ticks(1), Timestamp(Nanosecond, None))),
        ("utc", column(ticks(1_000), zoned(Microsecond, "UTC"))),
        ("east", column(ticks(1), zoned(Nanosecond, "+05:45"))),
        ("west", column(ticks(GIGA), zoned(Second, "-08"))),
        ("paris", column(ticks(GIGA), zoned(Second, "Europe/Paris"))),
        ("time_s", column(clock(GIGA), Time32(Second))),
        ("time_ms", column(clock(1_000_000), Time32(Millisecond))),
        ("time_us", column(clock(1_000), Time64(Microsecond))),
        ("time_ns", column(clock(1), Time64(Nanosecond))),
        (
            "span_ms",
            column(
                vec![-2_148, -2_147, -1, 0, 1_500, 2_147, 2_148, 1 << 40, 1 << 42],
                Duration(Millisecond),
            ),
        ),
        (
            "span_ns",
            column(vec![-GIGA - 1, 7, (1 << 31) - 1, 1 << 31, 1 << 50], Duration(Nanosecond)),
        ),
        ("far_d", column(far(1), Date32)),
        ("far_d64", column(far(DAY * 1_000), Date64)),
        ("far_s", column(far(DAY), Timestamp(Second, None))),
        ("far_east", column(far(DAY * 1_000), zoned(Millisecond, "+0930"))),
        ("far_west", column(far(DAY), zoned(Second, "-03:30"))),
        ("far_ns", column(far(1), Timestamp(Nanosecond, None))),
        ("far_time", column(far(1), Time64(Microsecond))),
        ("far_span", column(far(1), Duration(Second))),
    ];
    let batch =
        RecordBatch::try_from_iter_with_nullable(columns.map(|(name, it)| (name, it, true)));
    let pair = Pair::new();
    pair.register("t", vec![vec![batch.unwrap()]]);
    pair
}

#[tokio::test]
async fn each_kind_of_function_compiles() {
    let exprs = [
        "date_part('week', far_d)",
        "date_part('isoyear', far_east)",
        "date_part('millisecond', time_ns)",
        "date_part('epoch', span_ms)",
        "date_trunc('quarter', east)",
        "date_trunc('minute', us)",
        "date_bin(INTERVAL '7 hours', far_s)",
        "date_bin(INTERVAL '5 months', far_ns)",
        "d + INTERVAL '1 month'",
        "west - INTERVAL '1 year 2 days 3 seconds'",
        "d - DATE '2000-01-01'",
        "CAST(east AS DATE)",
        "arrow_cast(ms, 'Timestamp(Microsecond, Some(\"+02:00\"))')",
    ];
    check(&times(), &exprs).await;
}

#[tokio::test]
async fn every_part_of_every_type() {
    let extract =
        |parts: &[&str], columns: &[&str]| with(&each(&["date_part('#', @)"], parts), columns);
    let of_date = ["year", "isoyear", "quarter", "month", "week", "day", "doy", "dow", "isodow"];
    let of_clock =
        ["hour", "minute", "second", "millisecond", "microsecond", "nanosecond", "epoch"];
    let far = ["far_d", "far_d64", "far_s", "far_east", "far_west", "far_ns"];
    let dated = [&TIMESTAMPS[..], &["d", "d64"], &far].concat();
    let groups = [
        extract(&of_date, &dated),
        extract(&of_clock, &[&dated[..], &TIMES, &["far_time"]].concat()),
        extract(
            &["week", "day", "hour", "minute", "second", "epoch"],
            &["span_ms", "span_ns", "far_span"],
        ),
        each(&["date_part('#', ns)"], &["YRS", "qtr", "mon", "m", "usecs", "''day''"]),
        extract(&["epoch"], &["paris"]),
    ];
    check_all(&interpreted(times()).await, &groups).await;
}

#[tokio::test]
async fn truncating_and_binning() {
    let of_clock =
        each(&["date_trunc('#', @)"], &["microsecond", "millisecond", "second", "minute", "HOUR"]);
    let of_date = each(&["date_trunc('#', @)"], &["day", "week", "month", "quarter", "year"]);
    let short = ["date_bin(INTERVAL '15 minutes', #)", "date_bin(INTERVAL '1.7 seconds', #)"];
    let long = [
        "date_bin(INTERVAL '1 nanosecond', #)",
        "date_bin(INTERVAL '3 days 1 hour', #, TIMESTAMP '2001-02-03 04:05:06.7')",
        "date_bin(INTERVAL '1 hour', #, TIMESTAMP '1901-01-01 00:30:00')",
        "date_bin(INTERVAL '1 month', #)",
        "date_bin(INTERVAL '7 months', #, TIMESTAMP '2000-01-31 12:00:00.5')",
        "date_bin(INTERVAL '2000000000 months', #)",
    ];
    let stamps = [&TIMESTAMPS[..], &["d"]].concat();
    let groups = [
        with(&of_clock, &[&stamps[..], &TIMES].concat()),
        with(&of_date, &stamps),
        each(
            &[&short[..], &long].concat(),
            &[&TIMESTAMPS[..], &["paris", "far_s", "far_ns"]].concat(),
        ),
        each(&short, &[&TIMES[..], &["far_time"]].concat()),
        each(&["date_bin(INTERVAL '1 hour', #, TIME '00:20:00')"], &["time_ns"]),
    ];
    check_all(&interpreted(times()).await, &groups).await;
}

#[tokio::test]
async fn sums_and_differences() {
    let intervals = [
        "INTERVAL '1 month'",
        "INTERVAL '-13 months 45 days'",
        "INTERVAL '36 hours'",
        "INTERVAL '1 day -1 nanosecond'",
    ];
    let sums = each(&["@ + #", "@ - #", "# + @"], &intervals);
    let groups = [
        with(&sums, &[&TIMESTAMPS[..], &TIMES, &["d", "d64"]].concat()),
        each(
            &["d + #", "d - #"],
            &[
                "5",
                "arrow_cast('1 year', 'Interval(YearMonth)')",
                "arrow_cast('1 day 25 hours', 'Interval(DayTime)')",
            ],
        ),
        // Rows 2 and 5 of each ten are the first and the last tick of the calendar.
        each(
            &[
                "CASE id % 10 WHEN 2 THEN # + INTERVAL '1 month' WHEN 5 THEN # - INTERVAL '1 day' END",
            ],
            &["far_d", "far_s", "far_east", "far_west"],
        ),
        // The first step leaves the range of nanoseconds, and the second returns to it.
        each(&["# + INTERVAL '1200 months -36500 days'"], &["ns"]),
        each(
            &["#"],
            &[
                "far_d - d",
                "far_d64 - d64",
                "ms - s",
                "utc - ms",
                "paris - west",
                "us - d",
                "ms + span_ms",
                "ns - span_ns",
                "span_ms + span_ms",
            ],
        ),
    ];
    check_all(&interpreted(times()).await, &groups).await;
}

#[tokio::test]
async fn casts() {
    let types = [
        "Date32",
        "Date64",
        "Int64",
        "Timestamp(s)",
        "Timestamp(ns)",
        "Timestamp(ms, \"UTC\")",
        "Timestamp(µs, \"-03:30\")",
    ];
    let to = |types: &[&str]| each(&["arrow_cast(@, '#')"], types);
    let functions = each(&["to_timestamp#(@)"], &["", "_seconds", "_millis", "_micros", "_nanos"]);
    let groups = [
        with(
            &to(&types),
            &[&TIMESTAMPS[..], &["d", "d64", "id - 300", "CAST(id AS INT)"]].concat(),
        ),
        with(&to(&["Time32(s)", "Time32(ms)", "Time64(ns)", "Float64"]), &TIMESTAMPS),
        with(&to(&["Int64"]), &[&TIMES[..], &["paris", "far_span"]].concat()),
        with(&to(&["Duration(s)", "Duration(µs)"]), &["span_ms", "span_ns", "id"]),
        with(&functions, &["id - 300", "arrow_cast(id, 'UInt16')"]),
    ];
    let pair = interpreted(times()).await;
    check_all(&pair, &groups).await;
    for ctx in [&pair.stock, &pair.gpu] {
        ctx.sql("SET datafusion.execution.time_zone = '+09:00'").await.unwrap();
    }
    check_all(&pair, &[with(&functions, &["id"])]).await;
}

#[tokio::test]
async fn ranges_hold() {
    let keys = [
        "date_part('year', west)",
        "date_part('isoyear', d)",
        "date_part('week', d)",
        "date_part('doy', far_east)",
        "date_part('isodow', d)",
        "date_part('millisecond', ns)",
        "date_trunc('year', s)",
        "date_trunc('week', west)",
        "date_bin(INTERVAL '100 days', s)",
        "d + INTERVAL '1 month'",
        "d - INTERVAL '13 months 36 hours'",
        "CAST(east AS DATE)",
    ];
    check_ranges(times(), &keys).await;
}

#[tokio::test]
async fn what_fails_on_the_cpu_fails_here() {
    let failures = [
        ("date_trunc('month', far_s)", "out of range"),
        ("date_trunc('year', far_ns)", "out of range"),
        ("far_d + INTERVAL '1 day'", "Date arithmetic overflow"),
        ("d + INTERVAL '300000 years'", "Date arithmetic overflow"),
        ("s - INTERVAL '2000000000 days'", "Timestamp out of range"),
        ("ns + INTERVAL '100 years'", "Timestamp out of range"),
        ("far_ns - ns", "Arithmetic overflow"),
        ("far_span + far_span", "Arithmetic overflow"),
        ("CAST(far_s AS DATE)", "Cast error"),
        ("CAST(far_s AS TIME)", "Cast error"),
        ("CAST(far_d64 AS DATE)", "Cast error"),
        ("CAST(ms AS INT)", "Cast error"),
        ("CAST(id << 32 AS DATE)", "Cast error"),
        ("arrow_cast(far_ns, 'Timestamp(ns, \"+01:00\")')", "Cast error"),
        ("arrow_cast(far_span, 'Duration(ms)')", "Arithmetic overflow"),
        ("CASE id % 10 WHEN 5 THEN far_s + INTERVAL '1 second' END", "Timestamp out of range"),
        ("CASE id % 10 WHEN 2 THEN far_d - INTERVAL '1 day' END", "Date arithmetic overflow"),
        // These overflows are execution errors on the CPU, and Arrow's on the GPU.
        ("CAST(far_d AS TIMESTAMP)", "error"),
        ("to_timestamp(id << 32)", "error"),
    ];
    check_failures(&interpreted(times()).await, &failures).await;
}

#[tokio::test]
async fn the_cpu_computes_computed_intervals() {
    let exprs = ["d + id", "date_bin(INTERVAL '-1 hour', s)"];
    check_on_cpu(times(), &exprs).await;
}

/// Each form, with each of the columns in place of `@`.
fn with(forms: &[String], columns: &[&str]) -> Vec<String> {
    forms.iter().flat_map(|form| columns.iter().map(|column| form.replace('@', column))).collect()
}
