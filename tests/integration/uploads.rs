use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Decimal128Array, Int64Array, RecordBatch, StringArray, StringViewArray,
};
use datafusion::prelude::SessionConfig;

use crate::support::{Pair, many_rows, metric};

/// Narrow and repetitive, until the middle of the last batch, which no sample sees.
fn with_late_outliers() -> Pair {
    let rows = many_rows();
    let outlier = |row: usize| row.checked_sub(rows - 500).filter(|&late| late < 400);
    let number = |row| match outlier(row) {
        Some(late) => [Some(i64::MIN), None, Some(i64::MAX), Some(70_000)][late % 4],
        None => Some(row as i64 % 5),
    };
    let decimal = |row| outlier(row).map_or(row as i128 % 3, |late| (late as i128 - 200) << 64);
    let text =
        |row| outlier(row).map_or("usual".into(), |late| format!("unusual and long, {late}"));
    let columns: [(_, ArrayRef); 4] = [
        ("n", Arc::new(Int64Array::from_iter((0..rows).map(number)))),
        ("d", Arc::new(Decimal128Array::from_iter_values((0..rows).map(decimal)))),
        ("s", Arc::new(StringArray::from_iter_values((0..rows).map(text)))),
        ("v", Arc::new(StringViewArray::from_iter_values((0..rows).map(text)))),
    ];
    let pair = Pair::with_config(SessionConfig::new().with_target_partitions(1));
    pair.register("t", vec![vec![RecordBatch::try_from_iter(columns).unwrap()]]);
    pair
}

#[tokio::test]
async fn an_outlier_in_the_last_batch_as_key_value_and_payload() {
    let pair = with_late_outliers();
    let run = pair.check("SELECT n, d, s, v, count(*) FROM t GROUP BY n, d, s, v").await;
    assert_eq!(run.rows(), 15 + 400);
    pair.check("SELECT s, sum(n), min(n), count(n), sum(d), max(d) FROM t GROUP BY s").await;
    let run = pair
        .check("SELECT * FROM t x JOIN (SELECT DISTINCT n, v FROM t) y USING (n, v) WHERE x.n > 4")
        .await;
    assert_eq!(run.rows(), 200);
}

#[tokio::test]
async fn uploads_are_narrowed() {
    let run = with_late_outliers().check("SELECT v, sum(d), sum(n) FROM t GROUP BY v").await;
    let [read, uploaded] =
        ["arrow_bytes_read", "bytes_uploaded"].map(|name| metric(run.plan.as_ref(), name));
    assert!(read >= 40 * many_rows() && uploaded < read / 4, "{uploaded} of {read}");
}

#[tokio::test]
async fn a_breaker_inside_a_region_stays_on_the_device() {
    let pair = with_late_outliers();
    let inner = "SELECT d, count(*) AS c FROM t GROUP BY d";
    let alone = pair.check(inner).await;
    let nested =
        pair.check(&format!("SELECT c, count(*) FROM ({inner}) WHERE c > 0 GROUP BY c")).await;
    let read = |run: &crate::support::Run| metric(run.plan.as_ref(), "arrow_bytes_read");
    assert_eq!(read(&nested), read(&alone));
}

#[tokio::test]
async fn batches_with_no_columns_are_counted() {
    let sql = "SELECT count(*) FROM (SELECT 1 FROM generate_series(1, 10000) WHERE md5(CAST(value AS VARCHAR)) <> '')";
    assert!(Pair::new().check(sql).await.table().contains("10000"));
}

#[tokio::test]
async fn long_strings_go_in_smaller_chunks() {
    let pair = Pair::with_config(SessionConfig::new().with_target_partitions(1));
    let sql = "SELECT count(s) FROM (SELECT nullif(repeat('x', 100000 + value % 2), '') AS s
        FROM generate_series(1, 1500) LIMIT 1500)";
    assert!(metric(pair.check(sql).await.plan.as_ref(), "kernel_launches") > 3);
}
