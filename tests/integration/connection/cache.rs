//! `CACHE TABLE` and `UNCACHE TABLE`.

use datafusion_cuda::GpuCacheExt;

use super::*;

const CREATE: &str = r#"CREATE TABLE t (k INT, "Value" INT) AS VALUES (1, 10), (1, 20), (2, 5)"#;

#[tokio::test]
async fn a_script_means_the_same_with_a_gpu_and_without() {
    for (session, on_gpu) in [(Session::on_gpu(GpuMode::Require), 1), (Session::on_cpu(), 0)] {
        let cached = async || session.db.context().cached_on_gpu().await.unwrap().len();
        session.sql(CREATE).await;
        let forms = [
            ("t", "t", "k,Value\n2,5\n"),
            ("t (value)", "t", "Value\n5\n"),
            ("t AS SELECT value * 2 AS value FROM t", "t", "value\n10\n"),
            ("u AS SELECT k, sum(value) AS value FROM t GROUP BY k", "u", "k,value\n2,5\n"),
        ];
        for (form, name, least) in forms {
            session.sql(&format!("CACHE TABLE {form}; CACHE TABLE {name}")).await;
            assert_eq!(cached().await, on_gpu);
            assert_eq!(session.sql(&format!("FROM {name} ORDER BY value LIMIT 1")).await, least);
            session.refuses(&[(&format!("DELETE FROM {name}"), "UNCACHE TABLE")]).await;
            session.sql(&format!("UNCACHE TABLE {name}")).await;
            assert_eq!(cached().await, 0);
        }
        assert_eq!(session.db.table_names().unwrap(), ["t"]);
        let sql = "UNCACHE TABLE t; UNCACHE TABLE IF EXISTS u; INSERT INTO t VALUES (3, 3)";
        session.check(&[(sql, "count\n1\n"), ("SELECT sum(value) AS v FROM t", "v\n38\n")]).await;
    }
}

#[tokio::test]
async fn a_failure_leaves_the_table_as_it_was() {
    for session in [Session::on_gpu(GpuMode::Always), Session::on_cpu()] {
        session.sql(CREATE).await;
        session.write("t.csv", "number\n12345\n");
        let cases = [
            ("CACHE TABLE t AS SELECT 1 / (k - 2) FROM t", "zero"),
            ("CREATE OR REPLACE TABLE t AS SELECT 1 / (k - 2) FROM t", "zero"),
            ("CREATE OR REPLACE EXTERNAL TABLE t STORED AS NONE LOCATION 'DIR/t.csv'", "NONE"),
            (
                "CREATE OR REPLACE EXTERNAL TABLE t STORED AS PARQUET LOCATION 'DIR/t.csv'",
                "Parquet",
            ),
            ("CACHE TABLE t AS DELETE FROM t", "expected a query"),
            ("CACHE TABLE t AS", "ends before its query"),
            ("CACHE TABLE t (nothing)", "nothing"),
            ("CACHE TABLE t SELECT 1", "Expected: AS"),
            ("CACHE TABLE u AS FROM t, t AS other", "duplicate"),
            ("CACHE t", "Expected: TABLE"),
            ("CACHE TABLE nowhere", "nowhere"),
            ("UNCACHE TABLE nowhere", "nowhere"),
            ("UNCACHE TABLE t, u", "Expected: end of statement"),
        ];
        session.refuses(&cases).await;
        let replace = "CREATE OR REPLACE TABLE t AS SELECT * FROM t WHERE k = 2; FROM t";
        let external =
            "CREATE OR REPLACE EXTERNAL TABLE t STORED AS CSV LOCATION 'DIR/t.csv'; FROM t";
        session.check(&[(replace, "k,Value\n2,5\n"), (external, "number\n12345\n")]).await;
    }
}

#[tokio::test]
async fn a_snapshot_outlasts_changes_to_its_file() {
    for session in [Session::on_gpu(GpuMode::Require), Session::on_cpu()] {
        session.write("t.csv", "n\n1\n");
        session.db.register_dir(session.dir.path()).unwrap();
        session.db.cache("T").await.unwrap();
        session.write("t.csv", "n\n1\n2.5\n");
        let total = "SELECT sum(n) AS n FROM t";
        session.check(&[(total, "n\n1\n"), (&format!("CACHE TABLE t; {total}"), "n\n3.5\n")]).await;
        fs::remove_file(session.dir.path().join("t.csv")).unwrap();
        session.refuses(&[("CACHE TABLE t", "t.csv")]).await;
        session.check(&[(total, "n\n3.5\n")]).await;
        session.write("t.csv", "n\n7\n");
        session.check(&[(&format!("UNCACHE TABLE t; {total}"), "n\n7\n")]).await;
    }
}
