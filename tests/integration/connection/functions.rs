//! DuckDB's functions. `python/tests/test_functions.py` compares them with DuckDB's own.

use super::*;

const CREATE: &str = "CREATE TABLE t (day DATE, name TEXT, n INT) AS VALUES
    ('2023-12-31', 'a', 3), ('2024-01-01', 'b', 1), ('2024-03-01', NULL, 0), ('2024-03-09', 'c', NULL)";

#[tokio::test]
async fn they_run_on_the_gpu_and_name_their_columns() {
    let session = Session::on_gpu(GpuMode::Require);
    session.sql(CREATE).await;
    let sql = "SELECT year(day), max(date_diff('month', DATE '2023-12-31', day)) AS months,
        arg_min(name, n), arg_max(name, day) FILTER (WHERE n > 0) AS last
        FROM t GROUP BY year(day) ORDER BY year(day)";
    let rows = "year(day),months,\"arg_min(name, n)\",last\n2023,0,a,a\n2024,3,b,b\n";
    let distinct =
        "SELECT DISTINCT year(day), month(day) AS day FROM t ORDER BY year(day) DESC, month(day)";
    session.check(&[(sql, rows), (distinct, "year(day),day\n2024,1\n2024,3\n2023,12\n")]).await;
    let summary = session.sql(&format!("EXPLAIN SUMMARY {sql}")).await;
    assert!(summary.lines().skip(1).all(|line| line.ends_with("PU,")), "a reason in {summary}");
}

#[tokio::test]
async fn a_call_that_would_lose_something_is_refused() {
    let session = Session::on_cpu();
    session.sql(CREATE).await;
    let nested =
        format!("SELECT {}day{} FROM t", "date_diff('month', day, ".repeat(30), ")".repeat(30));
    let cases = [
        ("SELECT year() FROM t", "year takes 1 argument"),
        ("SELECT year(DISTINCT day) FROM t", "no clause"),
        ("SELECT year(day) FILTER (WHERE n > 0) FROM t", "no clause"),
        ("SELECT arg_min(name, n) OVER () FROM t", "no clause"),
        ("SELECT arg_min(name, n, 2) FROM t", "arg_min takes 2 arguments"),
        ("SELECT date_diff('year'') --', day, day) FROM t", "date_diff starts with"),
        ("SELECT strftime(day, name) FROM t", "string literal"),
        (&nested, "are nested"),
    ];
    session.refuses(&cases).await;
}
