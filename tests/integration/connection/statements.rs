//! Scripts, parameters, `SUMMARIZE` and `EXPLAIN SUMMARY`.

use datafusion::common::ScalarValue;
use datafusion_cuda::connection::ErrorKind;

use super::*;

#[tokio::test]
async fn an_error_in_a_script_names_its_statement_and_line() {
    let session = Session::on_cpu();
    let faults = [
        ("SELEC", ErrorKind::Sql),
        ("SELECT\nnothing", ErrorKind::Sql),
        ("FROM 'DIR/none.csv'", ErrorKind::File),
        ("SELECT 1 / value FROM range(3)", ErrorKind::Execution),
    ];
    for (fault, kind) in faults {
        let script = format!("SELECT ';';;\r\n-- a; note\r\n\r\n{fault}; SELECT 3");
        let error = session.try_sql(&script).await.unwrap_err();
        assert!(error.to_string().starts_with("statement 2, line 4: "), "{error}");
        assert_eq!(error.kind(), kind, "{error}");
        assert!(!session.try_sql(fault).await.unwrap_err().to_string().starts_with("statement"));
    }
}

#[tokio::test]
async fn a_parameter_is_checked_as_a_literal_is() {
    let session = Session::on_gpu(GpuMode::Require);
    session.sql("CREATE TABLE t (n BIGINT) AS VALUES (1), (2), (3)").await;
    let run = async |sql, value: Option<i64>| {
        session.run(Statement::parse(sql)?.bind("1", ScalarValue::Int64(value))?).await
    };
    let sum = "SELECT sum(n * $1) AS n FROM t WHERE n <= $1 LIMIT $1";
    assert_eq!(run(sum, Some(2)).await.unwrap(), "n\n6\n");
    assert!(run(sum, Some(i64::MAX)).await.unwrap_err().to_string().contains("overflow"));
    // DataFusion would delete every row.
    assert!(
        run("DELETE FROM t WHERE n = ?", None)
            .await
            .unwrap_err()
            .to_string()
            .contains("never true")
    );
    assert_eq!(run("DELETE FROM t WHERE n = ?", Some(1)).await.unwrap(), "count\n1\n");
    assert_eq!(run("INSERT INTO t VALUES (?)", Some(9)).await.unwrap(), "count\n1\n");
    session.refuses(&[("SELECT $1 + ?", "both ? and $1")]).await;
    let prepared = "PREPARE p (BIGINT) AS SELECT sum(n) + $1 AS n FROM t; EXECUTE p (100)";
    session.check(&[(prepared, "n\n114\n")]).await;
}

#[tokio::test]
async fn summarize_has_a_row_for_each_column() {
    let session = Session::on_cpu();
    session.write(
        "t.csv",
        "n,x,code,day,none\n1,0.5,9,2024-01-31,\n2,,10,,\n3,,x,2023-01-01,\n,,9,,\n",
    );
    session.db.register_dir(session.dir.path()).unwrap();
    let expected = "\
column_name,column_type,min,max,approx_unique,avg,std,q25,q50,q75,count,null_percentage
n,Int64,1,3,3,2.0,1.0,1.25,2.0,2.75,4,25.0
x,Float64,0.5,0.5,1,0.5,,0.5,0.5,0.5,4,75.0
code,Utf8,10,x,3,,,,,,4,0.0
day,Date32,2023-01-01,2024-01-31,2,,,,,,4,50.0
none,Null,,,,,,,,,4,100.0
";
    for form in ["t", "TABLE t", "'DIR/t.csv'", "SELECT * FROM t", "(FROM t)"] {
        assert_eq!(session.sql(&format!("SUMMARIZE {form}")).await, expected);
    }
    let others =
        "SUMMARIZE SELECT true AS b, [1] AS list, INTERVAL '1 day' AS i, 1.5::DECIMAL(3, 1) AS d,
        arrow_cast('a', 'Dictionary(Int32, Utf8)') AS coded, now() AS moment FROM t WHERE n > 9";
    assert_eq!(session.sql(others).await.lines().filter(|line| line.ends_with(",0,")).count(), 6);
}

#[tokio::test]
async fn a_summary_says_where_each_operator_runs_and_why() {
    let session = Session::on_gpu(GpuMode::Always);
    session.sql("CREATE TABLE t (k INT, s TEXT) AS VALUES (1, 'a'), (2, 'b')").await;
    let sql = "EXPLAIN SUMMARY SELECT approx_median(n) FROM (SELECT count(k) AS n FROM t GROUP BY md5(s))";
    let summary = session.sql(sql).await;
    let expected = [
        "Aggregate,CPU,approx_median(n) has no GPU implementation",
        "Aggregate,GPU,",
        "Projection,CPU,md5(s@1) has no GPU implementation",
        "DataSource,CPU,",
    ];
    assert!(expected.iter().all(|line| summary.lines().any(|it| it.trim() == *line)), "{summary}");
    assert!(!summary.contains("Repartition"), "{summary}");
    session.refuses(&[("EXPLAIN SUMMARY DELETE FROM t", "expected a query")]).await;
    session.check(&[("SELECT count(*) AS n FROM t", "n\n2\n")]).await;
}
