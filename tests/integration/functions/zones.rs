//! Named time zones, around each change of their offsets.

use std::sync::Arc;

use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType::Timestamp;
use datafusion::arrow::datatypes::TimeUnit::{Nanosecond, Second};
use datafusion::arrow::datatypes::{Int64Type, TimestampSecondType};
use datafusion::arrow::temporal_conversions::as_datetime_with_timezone;

use super::{check_all, check_on_cpu, check_ranges, each, interpreted};
use crate::expressions::{check, check_failures};
use crate::support::{Pair, Run};

/// They change at midnight, by half an hour, by a whole day, or from an offset with seconds.
const ZONES: [&str; 6] = [
    "Europe/Paris",
    "America/Sao_Paulo",
    "America/Havana",
    "Australia/Lord_Howe",
    "Pacific/Apia",
    "Africa/Monrovia",
];
const HOUR: i64 = 3600;

/// `s` and `ns` are in the zone, and `local` has the same numbers with none.
fn table(zone: &str, seconds: impl IntoIterator<Item = i64>) -> Pair {
    let seconds = Int64Array::from_iter(seconds.into_iter().map(Some).chain([None]));
    let nanos = seconds.unary::<_, Int64Type>(|it| it * 1_000_000_000 + 123_456_789);
    let columns = [
        ("id", Arc::new(Int64Array::from_iter_values(0..seconds.iter().len() as i64)) as ArrayRef),
        ("s", cast(&seconds, &Timestamp(Second, Some(zone.into()))).unwrap()),
        ("ns", cast(&nanos, &Timestamp(Nanosecond, Some(zone.into()))).unwrap()),
        ("local", cast(&nanos, &Timestamp(Nanosecond, None)).unwrap()),
    ];
    let pair = Pair::new();
    pair.register("t", vec![vec![RecordBatch::try_from_iter(columns).unwrap()]]);
    pair
}

/// The first hour of each new offset in some years, and a time before and after all changes.
fn changes(zone: &str) -> Vec<i64> {
    let zone: Tz = zone.parse().unwrap();
    let offset = |hour: i64| {
        let time = as_datetime_with_timezone::<TimestampSecondType>(hour * HOUR, zone).unwrap();
        time.naive_local() - time.naive_utc()
    };
    let years = [1911, 1972, 2011, 2098].map(|year: i64| (year - 1970) * 8766);
    let hours = years.into_iter().flat_map(|start| start..start + 8800);
    let changes = hours.filter(|&hour| offset(hour) != offset(hour - 1)).map(|hour| hour * HOUR);
    changes.chain([-8_000_000_000, 8_000_000_000]).collect()
}

#[tokio::test]
async fn parts_and_periods_follow_the_wall_clock() {
    let parts = ["year", "doy", "hour", "minute", "second", "millisecond"];
    let groups = [
        each(&["date_part('#', s)", "date_part('#', ns)"], &parts),
        each(
            &["date_trunc('#', s)", "date_trunc('#', ns)"],
            &["minute", "hour", "day", "week", "month", "year"],
        ),
        each(&["CAST(# AS DATE)", "CAST(# AS TIME)", "# - INTERVAL '90 minutes'"], &["s", "ns"]),
    ];
    for zone in ZONES {
        let near =
            |change| [-HOUR - 1, -1, 0, 1799, HOUR - 1, HOUR, 20 * HOUR].map(|by| change + by);
        check_all(
            &interpreted(table(zone, changes(zone).into_iter().flat_map(near))).await,
            &groups,
        )
        .await;
    }
    let paris = || table(ZONES[0], changes(ZONES[0]));
    check(&paris(), &["date_trunc('day', ns)", "s + INTERVAL '3 days'"]).await;
    // Each sum repeats its operand.
    check_on_cpu(paris(), &[&format!("s{}", " + INTERVAL '5 days'".repeat(30))]).await;
    check_ranges(paris(), &["CAST(s AS DATE)", "date_part('hour', ns)"]).await;
}

#[tokio::test]
async fn a_local_time_that_is_skipped_or_repeated_fails_as_on_the_cpu() {
    let zone = ZONES[0];
    let to_zone = format!("arrow_cast(local, 'Timestamp(ns, \"{zone}\")')");
    let mut failures = 0;
    for change in changes(zone).into_iter().skip(1).take(2) {
        for (expr, days, error) in [
            ("ns + INTERVAL '1 day 1 hour'", -1, "Timestamp out of range"),
            ("s - INTERVAL '1 month 2 days'", 33, "Timestamp out of range"),
            (&to_zone, 0, "Cast error"),
        ] {
            for by in [-HOUR - 1, -HOUR, -1, 0, HOUR - 1, HOUR, 2 * HOUR - 1, 2 * HOUR] {
                let pair = interpreted(table(zone, [change + days * 24 * HOUR + by])).await;
                if Run::new(&pair.stock, &format!("SELECT {expr} FROM t")).await.is_ok() {
                    check(&pair, &[expr]).await;
                } else {
                    check_failures(&pair, &[(expr, error)]).await;
                    failures += 1;
                }
            }
        }
    }
    assert!((8..24).contains(&failures), "{failures}");
}
