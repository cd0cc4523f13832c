//! `LIMIT` and `OFFSET` within a region.

use crate::support::{Pair, Run, config, many_rows, metric};
use crate::tables::mixed;

async fn pair(partitions: usize) -> Pair {
    let pair = Pair::with_config(config().with_target_partitions(partitions).with_batch_size(512));
    pair.with_twin_tables(&mixed(1, many_rows(), 300)).await
}

/// Only the result leaves the device.
async fn check(pair: &Pair, sql: &str) -> Run {
    let run = pair.check(sql).await;
    assert!(run.has("GpuLimitExec"), "{sql}\n{}", run.explained());
    let downloaded = metric(run.plan.as_ref(), "bytes_downloaded");
    assert!(downloaded <= 64 * run.rows(), "{sql}: {downloaded} bytes\n{}", run.explained());
    run
}

#[tokio::test]
async fn any_rows_will_do_without_an_order() {
    let pair = pair(2).await;
    for (rows, limit) in [
        ("SELECT id, k FROM cached", "LIMIT 9000"),
        ("SELECT id, k FROM cached WHERE small > 0", "LIMIT 10"),
        ("SELECT id + 1 AS id, k FROM cached WHERE small > 0", "LIMIT 3000 OFFSET 7"),
        ("SELECT id, k FROM cached WHERE id < 50", "LIMIT 100 OFFSET 20"),
        ("SELECT id, k FROM cached WHERE id < 50", "OFFSET 70"),
        ("SELECT min(id) AS id, k FROM cached GROUP BY k", "LIMIT 100 OFFSET 250"),
        (
            "SELECT a.id * 1000000 + b.id AS id FROM cached a JOIN cached b ON a.k = b.k",
            "LIMIT 999",
        ),
    ] {
        check(&pair, &format!("SELECT count(*), count(DISTINCT id) FROM ({rows} {limit})")).await;
    }
    check(&pair, "SELECT count(*) FROM (SELECT id FROM cached WHERE small > 0 LIMIT 10)").await;
    let most = "(SELECT max(k) AS k FROM cached LIMIT 5)";
    let run =
        check(&pair, &format!("SELECT count(*) FROM {most} a JOIN cached b ON a.k = b.k")).await;
    assert_eq!(run.pipelines("sort"), 0);
    let some = "(SELECT id, text FROM cached WHERE small = 5 LIMIT 700)";
    let same = "a.id = b.id AND (a.text IS NOT DISTINCT FROM b.text)";
    check(&pair, &format!("SELECT sum(b.small) FROM {some} a JOIN cached b ON {same}")).await;
}

#[tokio::test]
async fn it_stops_its_input() {
    let pair = pair(2).await;
    let pairs = "SELECT a.id, b.k FROM cached a JOIN cached b ON a.flag = b.flag";
    let run = check(&pair, &format!("SELECT count(id) FROM ({pairs} LIMIT 10)")).await;
    assert!(metric(run.plan.as_ref(), "kernel_launches") < 20);
}

#[tokio::test]
async fn an_offset_follows_a_sort() {
    let pair = pair(2).await;
    pair.use_kernels("interpreted").await;
    for limit in ["LIMIT 40 OFFSET 9", "LIMIT 10 OFFSET 2995", "OFFSET 2500", "LIMIT 5 OFFSET 3000"]
    {
        let rows = format!("SELECT id, k, text FROM cached WHERE id < 3000 ORDER BY k, id {limit}");
        check(&pair, &format!("SELECT count(*), sum(id), max(text) FROM ({rows})")).await;
    }
    // The join's runtime filter must not reach the rows that the limit counts.
    let rows = "(SELECT id FROM cached ORDER BY k DESC, id LIMIT 500 OFFSET 50)";
    check(
        &pair,
        &format!("SELECT a.id FROM {rows} a JOIN cached b ON a.id = b.id WHERE small = 5"),
    )
    .await;
}

#[tokio::test]
async fn a_table_of_one_partition_gives_its_first_rows() {
    let pair = pair(1).await;
    let table = Run::new(&pair.gpu, "SELECT * FROM cached").await.unwrap().batches;
    pair.stock.deregister_table("cached").unwrap();
    let table = datafusion::catalog::MemTable::try_new(table[0].schema(), vec![table]).unwrap();
    pair.stock.register_table("cached", std::sync::Arc::new(table)).unwrap();
    for filter in ["", "WHERE small > 0", "WHERE small = 5 AND i16 = 300"] {
        for limit in ["LIMIT 10", "LIMIT 5000 OFFSET 77"] {
            let rows = format!("SELECT id, text FROM cached {filter} {limit}");
            check(&pair, &format!("SELECT sum(id), max(text) FROM ({rows})")).await;
        }
    }
}

#[tokio::test]
async fn at_the_top_only_a_large_offset_moves() {
    let pair = pair(2).await;
    pair.use_kernels("interpreted").await;
    let sorted = "SELECT id, k FROM cached ORDER BY k, id";
    let run = pair.compare(&format!("{sorted} LIMIT 20 OFFSET 5000"), None).await;
    assert!(metric(run.plan.as_ref(), "bytes_downloaded") <= 20 * 64, "{}", run.explained());
    let run = Run::new(&pair.gpu, "SELECT id FROM cached WHERE small > 0 LIMIT 5").await.unwrap();
    assert!(!run.has("GpuLimitExec"), "{}", run.explained());
}

#[tokio::test]
async fn a_row_beyond_the_limit_fails_nothing() {
    let pair = pair(1).await;
    let rows = "SELECT id FROM cached WHERE 100000 / (3000 - id) > 0 LIMIT 10";
    let run = pair.check(&format!("SELECT count(id) FROM ({rows})")).await;
    assert!(!run.has("GpuLimitExec"), "{}", run.explained());
}
