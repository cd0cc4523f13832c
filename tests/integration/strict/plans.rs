//! Where DataFusion's optimizer changes the answer.

use datafusion::prelude::SessionConfig;

use super::{assert_rows, run, session, with_tables};
use crate::support::gpu;

/// For `k` of 1 the subquery has a NULL, for 2 it has none, and for 3 it has no rows.
const SETS: &str = "
    CREATE TABLE t (k INT, x INT) AS VALUES
        (1, 1), (1, 2), (1, NULL), (2, 1), (2, 2), (2, NULL), (3, 1), (3, NULL);
    CREATE TABLE s (k INT, y BIGINT) AS VALUES (1, 1), (1, NULL), (2, 1)";

#[tokio::test]
async fn in_a_subquery_is_null_where_sql_says_so() {
    let ctx = with_tables(None, SETS).await;
    let all = "1,1 1,2 1,NULL 2,1 2,2 2,NULL 3,1 3,NULL";
    for (condition, rows) in [
        ("k = 3 OR x NOT IN (SELECT y FROM s)", "3,1 3,NULL"),
        ("k = 3 OR x NOT IN (SELECT y FROM s WHERE k = 2)", "1,2 2,2 3,1 3,NULL"),
        ("k = 9 OR x NOT IN (SELECT y FROM s WHERE k = 3)", all),
        ("NOT (k = 3 OR x IN (SELECT y FROM s WHERE k = 2))", "1,2 2,2"),
        ("(x IN (SELECT y FROM s)) IS NULL", "1,2 1,NULL 2,2 2,NULL 3,NULL"),
        ("k = 3 OR x IN (SELECT y FROM s)", "1,1 2,1 3,1 3,NULL"),
        ("x NOT IN (SELECT y FROM s)", ""),
        ("x > 0 AND x NOT IN (SELECT y FROM s)", ""),
        ("x NOT IN (SELECT y FROM s WHERE k = 2)", "1,2 2,2"),
        ("5 NOT IN (SELECT y FROM s)", ""),
        ("x NOT IN (SELECT nullif(value, 0) FROM range(2))", ""),
        ("x NOT IN (SELECT y FROM s WHERE s.k = t.k)", "2,2 3,1 3,NULL"),
        ("x NOT IN (SELECT y FROM s WHERE s.k >= t.k)", "2,2 3,1 3,NULL"),
        ("(x IN (SELECT y FROM s WHERE s.k = t.k)) IS NULL", "1,2 1,NULL 2,NULL"),
        (
            "EXISTS (SELECT 1 FROM s WHERE s.k = t.k AND (s.k = 9 OR 2 NOT IN (SELECT y FROM s)))",
            "",
        ),
    ] {
        assert_rows(&ctx, &format!("SELECT * FROM t WHERE {condition}"), rows).await;
    }
    let sql = "SELECT k FROM (SELECT k, x IN (SELECT y FROM s) AS found FROM t) WHERE NOT found";
    assert_rows(&ctx, sql, "").await;
    let sql = "CREATE VIEW v AS SELECT * FROM t WHERE k = 3 OR x NOT IN (SELECT y FROM s); SELECT k FROM v";
    assert_rows(&ctx, sql, "3 3").await;
    let gpu = with_tables(Some(gpu()), SETS).await;
    assert_rows(&gpu, sql, "3 3").await.assert_on_gpu();
}

#[tokio::test]
async fn a_top_k_sorts_by_what_is_constant_in_each_branch_of_a_union() {
    let tables = "CREATE TABLE d AS SELECT value AS id FROM range(10);
                  CREATE TABLE a AS SELECT value % 10 AS id FROM range(2000);
                  CREATE TABLE b AS SELECT value % 10 AS id FROM range(300)";
    let rows = "(SELECT 2024 AS y, id FROM a UNION ALL SELECT 2025, id FROM b) u
                WHERE id IN (SELECT id FROM d)";
    for gpu in [None, Some(gpu())] {
        let ctx = session(gpu, SessionConfig::new().with_target_partitions(4).with_batch_size(64));
        run(&ctx, tables).await.unwrap();
        for (query, row) in [
            ("SELECT y, id FROM {} ORDER BY y DESC, id", "2025,0"),
            ("SELECT y, id FROM {} ORDER BY id DESC, y DESC", "2025,9"),
            ("SELECT id + 1, id, y FROM {} ORDER BY y DESC, id", "1,0,2025"),
            ("SELECT y, id FROM {} ORDER BY y + 1 DESC, id", "2025,0"),
            ("SELECT y, id FROM {} UNION ALL SELECT 0, 0 ORDER BY y DESC, id", "2025,0"),
        ] {
            let sql = query.replace("{}", rows) + " LIMIT 3";
            assert_rows(&ctx, &sql, &[row; 3].join(" ")).await;
        }
    }
}

#[tokio::test]
async fn a_key_that_a_grouping_set_lacks_is_neither_constant_nor_sorted() {
    let table = "CREATE TABLE t (k INT, j INT) AS VALUES (1, 1), (1, 2), (2, 2), (2, 4), (3, 5)";
    for (gpu, partitions) in [(None, 1), (None, 2), (Some(gpu()), 1), (Some(gpu()), 2)] {
        let config = SessionConfig::new().with_target_partitions(partitions).with_batch_size(2);
        let (has_gpu, ctx) = (gpu.is_some(), session(gpu, config));
        run(&ctx, table).await.unwrap();
        for (query, rows) in [
            ("k, sum(j) FROM t WHERE k = 1 GROUP BY ROLLUP (k)", "1,3 NULL,3"),
            ("k, sum(j) FROM t WHERE k = 1 GROUP BY ROLLUP (k) ORDER BY k LIMIT 1", "1,3"),
            ("value, count(*) FROM range(5) GROUP BY ROLLUP (value) ORDER BY 1 LIMIT 1", "0,1"),
            ("k, j FROM t WHERE k = j GROUP BY CUBE (k, j) ORDER BY k, j LIMIT 2", "1,1 1,NULL"),
            ("k, j FROM t WHERE k = j GROUP BY CUBE (k, j) ORDER BY j, k LIMIT 2", "1,1 NULL,1"),
        ] {
            let run = assert_rows(&ctx, &format!("SELECT {query}"), rows).await;
            if has_gpu {
                run.assert_on_gpu();
                assert!(!run.explained().contains("__cpu_"), "{}", run.explained());
            }
        }
    }
}

#[tokio::test]
async fn no_answer_rests_on_an_unchecked_key() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("e.csv"), "k,v\n1,2\n1,1\n").unwrap();
    let tables = format!(
        "CREATE TABLE p (k INT PRIMARY KEY, v INT) AS VALUES (1, 2), (1, 1);
         CREATE TABLE u (k INT NOT NULL, v INT, UNIQUE (k)); INSERT INTO u SELECT * FROM p;
         CREATE EXTERNAL TABLE e (k INT PRIMARY KEY, v INT) STORED AS CSV LOCATION '{}/e.csv'",
        dir.path().display()
    );
    let ctx = with_tables(None, &tables).await;
    for table in ["p", "u", "e"] {
        assert_rows(&ctx, &format!("SELECT DISTINCT k FROM {table}"), "1").await;
        assert_rows(&ctx, &format!("SELECT k FROM {table} GROUP BY k, v"), "1 1").await;
        assert_rows(&ctx, &format!("SELECT v FROM {table} ORDER BY k, v LIMIT 1"), "1").await;
    }
}

#[tokio::test]
async fn a_correlated_aggregate_of_no_rows_is_still_a_row() {
    let tables = "CREATE TABLE t(a INT, b INT) AS VALUES (1, 2), (2, 0), (NULL, 1);
        CREATE TABLE v(a INT) AS VALUES (1), (3)";
    let ctx = with_tables(None, tables).await;
    let query = |test: &str| {
        format!("SELECT b FROM t WHERE {}", test.replace('#', "FROM v WHERE v.a = t.a"))
    };
    for (test, rows) in [
        ("b IN (SELECT count(*) #)", "0"),
        ("b NOT IN (SELECT count(*) #)", "1 2"),
        ("a NOT IN (SELECT count(*) #)", "0"),
        ("b NOT IN (SELECT max(a) #)", "2"),
        ("b NOT IN (SELECT max(a) # HAVING count(*) > 0)", "0 1 2"),
        ("b IN (SELECT count(*) # HAVING count(*) < 5)", "0"),
        ("EXISTS (SELECT count(*) #)", "0 1 2"),
        ("EXISTS (SELECT 1 # HAVING count(*) = 0)", "0 1"),
        ("NOT EXISTS (SELECT 1 # HAVING sum(a) > 0)", "0 1"),
    ] {
        assert_rows(&ctx, &query(test), rows).await;
    }
    let nested = query("b IN (SELECT n FROM (SELECT count(*) AS n #))");
    super::assert_fails(&ctx, &nested, "scalar subquery").await;
}

#[tokio::test]
async fn a_cast_to_a_zone_counts_in_a_comparison() {
    let table = "CREATE TABLE t (id INT NOT NULL, local TIMESTAMP NOT NULL) AS VALUES
        (1, '2024-02-01T00:00:00'), (2, '2024-02-01T01:00:00')";
    for gpu in [None, Some(gpu())] {
        let ctx = with_tables(gpu, table).await;
        for zone in ["Europe/Brussels", "+01:00"] {
            let midnight = "('2024-02-01T00:00:00' AT TIME ZONE 'UTC')";
            let zoned = format!("(SELECT id, local AT TIME ZONE '{zone}' AS z FROM t)");
            for (test, id) in [(format!("= {midnight}"), "2"), (format!("< {midnight}"), "1")] {
                assert_rows(&ctx, &format!("SELECT id FROM {zoned} WHERE z {test}"), id).await;
            }
            let correlated =
                format!("SELECT (SELECT max(id) FROM t WHERE local = u.z) FROM {zoned} u");
            assert_rows(&ctx, &correlated, "1 2").await;
            let groups = format!("SELECT count(*) FROM {zoned} GROUP BY z");
            let plan = assert_rows(&ctx, &groups, "1 1").await.explained();
            assert!(zone.contains('/') || !plan.contains("__cpu_"), "{plan}");
        }
    }
}
