//! A statement that fails leaves the files as they were.

use super::*;

/// It fails at its last row. As CSV, those before it are more than is kept for a single request.
const FAILING: &str = "SELECT repeat('x', 200) AS s, 1 / (value - 99999) AS n FROM range(100000)";

fn files_in(session: &Session) -> usize {
    let paths = glob::glob(&format!("{}/**/*", session.dir.path().display())).unwrap();
    paths.flatten().filter(|path| path.is_file()).count()
}

#[tokio::test]
async fn a_file_is_replaced_only_by_all_the_rows() {
    let session = Session::on_cpu();
    for format in ["csv", "json", "parquet", "arrow"] {
        let file = format!("'DIR/t.{format}'");
        session.sql(&format!("COPY (SELECT 7 AS n) TO {file}")).await;
        session.refuses(&[(&format!("COPY ({FAILING}) TO {file}"), "zero")]).await;
        let doubled = format!("COPY (SELECT n * 2 AS n FROM {file}) TO {file}; FROM {file}");
        session.check(&[(&doubled, "n\n14\n")]).await;
    }
    session.refuses(&[("COPY (SELECT [1] AS n) TO 'DIR/t.csv'", "CSV")]).await;
    let query = session.db.run(Statement::parse(FAILING).unwrap()).await.unwrap();
    query.write_parquet(session.dir.path().join("t.parquet")).await.unwrap_err();
    session.check(&[("FROM 'DIR/t.csv'", "n\n14\n"), ("FROM 'DIR/t.parquet'", "n\n14\n")]).await;

    let large = format!("COPY ({}) TO 'DIR/t.csv'", FAILING.replace("- 99999", "+ 1"));
    session.sql(&large).await;
    let lines = fs::read_to_string(session.dir.path().join("t.csv")).unwrap().lines().count();
    assert_eq!(lines, 100_001);
}

#[tokio::test]
async fn a_folder_gains_no_part_of_the_rows() {
    let session = Session::on_cpu();
    session
        .sql("CREATE EXTERNAL TABLE t (s TEXT, n BIGINT) STORED AS PARQUET LOCATION 'DIR/t/'")
        .await;
    let copy = format!("COPY ({FAILING}) TO 'DIR/u/' STORED AS PARQUET PARTITIONED BY (n)");
    session.refuses(&[(&copy, "zero"), (&format!("INSERT INTO t {FAILING}"), "zero")]).await;
    assert_eq!(files_in(&session), 0);
    session.check(&[("INSERT INTO t VALUES ('a', 1); FROM t", "s,n\na,1\n")]).await;
}

#[tokio::test]
async fn no_plan_shows_a_destination_with_a_credential() {
    for url in ["ann:hunter2@localhost/t.csv", "localhost/t.csv?signature=hunter2.csv"] {
        let sql = format!("EXPLAIN COPY (SELECT 1) TO 'https://{url}'");
        let error = Session::on_cpu().try_sql(&sql).await.unwrap_err().to_string();
        assert!(error.contains("no user, password") && !error.contains("hunter2"), "{error}");
    }
}
