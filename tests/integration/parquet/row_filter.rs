//! A filter's columns are decoded first, where that spares reading the others.

use super::assert_decoded_on_gpu;
use super::scans::{set, table};
use crate::support::{Pair, Run, config, metric};

const ROWS: usize = 40_000;

/// No statistics tell which page has a `code`, and `text` is most of the bytes.
async fn wide_table(pair: &Pair, options: &str) -> tempfile::TempDir {
    let select = format!(
        "SELECT value AS id, nullif(value * 7919 % 40009, 5)::INT AS code,
            md5(value::TEXT) || md5((-value)::TEXT) AS text, [value] AS list FROM range({ROWS})"
    );
    let pages = "data_page_row_count_limit 100, write_batch_size 100, dictionary_enabled false";
    table(pair, &select, &format!(", {pages} {options}")).await
}

fn of(run: &Run, name: &str) -> usize {
    metric(run.plan.as_ref(), name)
}

#[tokio::test]
async fn pages_in_which_no_row_passes_are_not_read() {
    let pair = Pair::with_config(config().with_target_partitions(1));
    let _dir = wide_table(&pair, "").await;
    for (test, columns) in [
        ("code % 10000 = 77", "max(text), count(*)"),
        ("code IS NULL OR code = 1234", "max(text), count(*)"),
        // The page index leaves two ranges of rows.
        ("code % 5000 = 77 AND (id < 9050 OR id > 30000)", "max(text), sum(id)"),
        ("code % 10000 = 77", "list, max(text)"),
    ] {
        let groups = if columns.starts_with("list") { "GROUP BY 1" } else { "" };
        let sql = format!("SELECT {columns} FROM t WHERE {test} {groups}");
        let (run, stock) = (pair.check(&sql).await, Run::new(&pair.stock, &sql).await.unwrap());
        assert!(
            of(&run, "column_chunks_on_gpu") > 0 && of(&run, "rows_skipped") > ROWS / 3,
            "{sql}"
        );
        assert!(3 * of(&run, "bytes_scanned") < of(&stock, "bytes_scanned"), "{sql}");
    }

    let run = pair
        .check("SELECT max(text) FROM (VALUES (77), (30000)) w(k) JOIN t ON k::INT = code")
        .await;
    assert!(of(&run, "rows_skipped") > ROWS - 1000);

    set(&pair, "SET datafusion.execution.parquet.enable_page_index = false").await;
    let _dir = wide_table(&pair, ", statistics_enabled chunk").await;
    assert_decoded_on_gpu(&pair.check("SELECT max(text) FROM t WHERE code % 10000 = 77").await);
}

#[tokio::test]
async fn a_scan_goes_on_testing_first_only_while_that_pays() {
    let pair = Pair::with_config(config().with_target_partitions(1));
    let _dir = wide_table(&pair, ", max_row_group_size 200").await;
    let run = pair.check("SELECT max(text) FROM t WHERE code % 10000 = 77").await;
    assert!(of(&run, "rows_skipped") > ROWS / 4, "{}", of(&run, "rows_skipped"));

    let sql = "SELECT max(text) FROM t WHERE code % 3 = 1";
    let (run, stock) = (pair.check(sql).await, Run::new(&pair.stock, sql).await.unwrap());
    assert_decoded_on_gpu(&run);
    let [ours, theirs] = [&run, &stock].map(|run| of(run, "bytes_scanned"));
    assert!(ours > theirs && ours < theirs + theirs / 100, "{ours} against {theirs}");
}

#[tokio::test]
async fn a_filter_that_fails_still_fails() {
    let pair = Pair::new();
    let _dir = wide_table(&pair, "").await;
    for sql in [
        "SELECT max(text) FROM t WHERE 100000 / (code - 30000) = 100000",
        "SELECT max(text), sum(y) FROM (VALUES (77), (30000)) w(k)
            JOIN (SELECT code, text, 10 / (id - 20000) AS y FROM t) ON k::INT = code",
    ] {
        for ctx in [&pair.stock, &pair.gpu] {
            let error = Run::new(ctx, sql).await.err().expect(sql).to_string();
            assert!(error.contains("Divide by zero"), "{error}");
        }
    }
}

/// DataFusion gives the filter on `b.code` to the scan of `a`.
#[tokio::test]
async fn a_filter_that_went_to_a_column_of_the_same_name_drops_no_row() {
    let pair = Pair::with_config(config().with_target_partitions(1));
    let _dir = wide_table(&pair, "").await;
    set(&pair, "CREATE TABLE b AS SELECT value AS id, 77::INT AS code FROM range(0, 40000, 1000)")
        .await;
    set(&pair, "SET datafusion.optimizer.join_reordering = false").await;
    let sql = "SELECT count(*), max(text), max(own) FROM (VALUES (77), (30000)) w(k) JOIN (
            SELECT a.code AS own, b.code AS other, max(a.text) AS text FROM t a JOIN b ON a.id = b.id
            GROUP BY a.code, b.code
        ) ON k::INT = other";
    let run = pair.check(sql).await;
    assert_decoded_on_gpu(&run);
    assert!(run.explained().contains("DynamicFilter [ code@"), "{}", run.explained());
}
