//! What DataFusion promised of each partition still holds for the CPU operators above a GPU one.

use std::fs;

use datafusion::prelude::{SessionConfig, SessionContext};
use tempfile::TempDir;

use crate::support::{Pair, Run};

pub async fn run_all(ctx: &SessionContext, statements: &str) {
    for sql in statements.split(';') {
        ctx.sql(sql).await.unwrap().collect().await.unwrap();
    }
}

/// Four Hive folders by `k`, in each of which `v` is 1, 2 and 3, and the SQL that names them `h`.
pub fn hive_table() -> (TempDir, String) {
    let dir = tempfile::tempdir().unwrap();
    for key in 0..4 {
        let folder = dir.path().join(format!("k={key}"));
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("0.csv"), "v\n1\n2\n3\n").unwrap();
    }
    let sql = format!(
        "CREATE EXTERNAL TABLE h(v BIGINT, k BIGINT) STORED AS CSV PARTITIONED BY (k)
         LOCATION '{}/' OPTIONS('format.has_header' 'true')",
        dir.path().display()
    );
    (dir, sql)
}

async fn pair_with(config: SessionConfig, tables: &str) -> Pair {
    let pair = Pair::with_config(config.with_target_partitions(4).with_batch_size(64));
    for ctx in [&pair.stock, &pair.gpu] {
        run_all(ctx, tables).await;
    }
    pair
}

async fn refusal(pair: &Pair, sql: &str) -> String {
    run_all(&pair.gpu, "SET gpu.mode = 'require'").await;
    Run::new(&pair.gpu, sql).await.err().unwrap().to_string()
}

#[tokio::test]
async fn a_column_stays_constant_in_each_partition() {
    let tables = "CREATE TABLE d AS SELECT value AS id FROM range(10);
        CREATE TABLE a AS SELECT value % 10 AS id FROM range(20000);
        CREATE TABLE b AS SELECT value % 10 AS id FROM range(3000)";
    let pair = pair_with(SessionConfig::new(), tables).await;
    let rows = "(SELECT 2024 AS y, id FROM a UNION ALL SELECT 2025, id FROM b) u
        WHERE id IN (SELECT id FROM d)";
    let ends = format!("SELECT first_value(y ORDER BY y), last_value(y ORDER BY y) FROM {rows}");
    let table = pair.compare(&ends, None).await.table();
    assert!(table.contains("| 2024 ") && table.contains("| 2025 "), "{table}");
    let sorted = format!("SELECT y FROM {rows} ORDER BY y DESC");
    pair.compare(&sorted, None).await;

    // Nothing relies on it here.
    pair.check(&format!("SELECT y, count(*) FROM {rows} GROUP BY y")).await;
    for sql in [sorted, format!("SELECT y, id FROM {rows} ORDER BY y DESC, id LIMIT 3")] {
        assert!(refusal(&pair, &sql).await.contains("being constant in each partition"));
    }
}

#[tokio::test]
async fn file_groups_are_not_taken_for_hashed_partitions() {
    let (_folder, table) = hive_table();
    let config = SessionConfig::new().set_usize("datafusion.optimizer.preserve_file_partitions", 1);
    let pair = pair_with(config, &table).await;
    let sums = "SELECT k, sum(v) v FROM h GROUP BY k";
    let rows = format!("({sums} UNION ALL SELECT k, v FROM h)");
    let lists = format!("SELECT k, array_agg(v ORDER BY v) FROM {rows} GROUP BY k");
    let run = pair.compare(&lists, Some(&[])).await;
    assert_eq!(run.rows(), 4);

    pair.check(sums).await;
    let windows = format!("SELECT approx_median(v) OVER (PARTITION BY k) FROM {rows}");
    assert!(refusal(&pair, &windows).await.contains("how its source is partitioned"));
}
