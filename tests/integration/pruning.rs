//! A GPU join tells the Parquet scan below it which keys can match.

use crate::support::{Pair, Run, many_rows};

#[tokio::test]
async fn a_join_prunes_the_scan_of_its_probe_side() {
    let (pair, dir) = (Pair::new(), tempfile::tempdir().unwrap());
    let path = dir.path().join("facts.parquet");
    let copy = format!(
        "COPY (SELECT nullif(value, 9990) AS k, concat('name ', 10000 + value) AS name FROM generate_series(0, 9999))
         TO '{}' OPTIONS (max_row_group_size 500)",
        path.display()
    );
    pair.stock.sql(&copy).await.unwrap().collect().await.unwrap();
    for ctx in [&pair.stock, &pair.gpu] {
        ctx.register_parquet("facts", path.to_str().unwrap(), Default::default()).await.unwrap();
    }

    let wanted = "(VALUES (1200, 'name 11200'), (1700, 'name 11700'), (NULL, NULL)) w(k, name)";
    for (on, rows, scanned) in [
        ("JOIN facts f ON w.k = f.k", 2, 1000),
        ("JOIN facts f ON w.name = f.name", 2, 1000),
        ("LEFT JOIN facts f ON w.k = f.k", 3, 1000),
        ("JOIN facts f ON w.k IS NOT DISTINCT FROM f.k", 3, 1500),
        ("RIGHT JOIN facts f ON w.k = f.k", 10_000, 10_000),
    ] {
        let run = pair.check(&format!("SELECT w.k, f.name FROM {wanted} {on}")).await;
        let mut scan = &run.plan;
        while let Some(probe_side) = scan.children().pop() {
            scan = probe_side;
        }
        assert_eq!(
            (run.rows(), scan.metrics().unwrap().output_rows().unwrap()),
            (rows, scanned),
            "{}",
            run.explained()
        );
    }

    // An empty build side has no bounds, and nor has a join that it leaves unrun.
    let nothing = "(SELECT * FROM (VALUES (1), (2)) n(k) WHERE k % 2 > 1) n";
    for probe in ["facts".into(), format!("(SELECT f.k FROM {wanted} JOIN facts f ON w.k = f.k)")] {
        let sql = format!("SELECT n.k FROM {nothing} JOIN {probe} p ON n.k = p.k");
        assert_eq!(pair.check(&sql).await.rows(), 0);
    }

    // Each round has another build side, and must not be pruned by the one before.
    let walk = "WITH RECURSIVE walk(k) AS (SELECT 1 UNION ALL SELECT f.k + 1500 FROM walk JOIN facts f ON walk.k = f.k) SELECT * FROM walk";
    assert_eq!(pair.compare(walk, Some(&[])).await.rows(), 8);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scan_that_starts_early_is_not_pruned_by_the_round_before() {
    let (pair, dir) = (Pair::new(), tempfile::tempdir().unwrap());
    let (path, round) = (dir.path().join("facts.parquet"), many_rows());
    let copy = format!(
        "COPY (SELECT value AS k FROM range({})) TO '{}' OPTIONS (max_row_group_size {})",
        3 * round,
        path.display(),
        round / 2
    );
    pair.stock.sql(&copy).await.unwrap().collect().await.unwrap();
    for ctx in [&pair.stock, &pair.gpu] {
        ctx.register_parquet("facts", path.to_str().unwrap(), Default::default()).await.unwrap();
    }
    let walk = format!(
        "WITH RECURSIVE walk(k) AS (SELECT value FROM range({round})
         UNION ALL SELECT f.k + {round} FROM walk JOIN facts f ON walk.k = f.k) SELECT * FROM walk"
    );
    let run = Run::new(&pair.gpu, &walk).await.unwrap();
    assert!(run.has("GpuHashJoinExec"), "{}", run.explained());
    assert_eq!(run.rows(), 4 * round);
}
