//! Paths in statements, and files that change during a session.

use super::*;

#[tokio::test]
async fn a_path_or_a_reader_stands_for_a_table() {
    let session = Session::on_gpu(GpuMode::Require);
    session.write("Sales.csv", "Report\n\nshop;amount\nOslo;1,5\nLima;2,0\n");
    session.write("dates.export", "01/02/2024|7\n");
    session.write("rows.json", r#"[{"shopId": 1}, {"shopId": 2}]"#);
    session
        .sql("COPY (FROM range(3)) TO 'DIR/p/1.parquet'; COPY (FROM range(4)) TO 'DIR/p/2.parquet'")
        .await;
    let cases = [
        ("SELECT sum(sales.amount) AS n FROM 'DIR/Sales.csv'", "n\n3.5\n"),
        ("SELECT sum(value) AS n FROM 'DIR/p/*.parquet'", "n\n9\n"),
        ("SELECT sum(value) AS n FROM READ_PARQUET('DIR/p') JOIN read_json('DIR/rows.json') ON value = shopid", "n\n6\n"),
        (
            "FROM read_csv('DIR/dates.export', delim = '|', header = false, date_order => 'dmy')
             UNION ALL FROM read_csv('DIR/dates.export', sep = '|', header_line = 0, date_order = 'mdy') ORDER BY 1",
            "column_1,column_2\n2024-01-02,7\n2024-02-01,7\n",
        ),
        ("DESCRIBE 'DIR/rows.json'", "column_name,data_type,is_nullable\nshopId,Int64,YES\n"),
        ("CREATE VIEW v AS FROM 'DIR/rows.json'; SELECT sum(shopid) AS n FROM v", "n\n3\n"),
    ];
    session.check(&cases).await;
    assert_eq!(session.db.table_names().unwrap(), ["v"]);
    let plan = session.sql("EXPLAIN SUMMARY SELECT sum(value) FROM 'DIR/p/*.parquet'").await;
    assert!(plan.contains("ParquetScan,GPU"), "{plan}");
}

#[tokio::test]
async fn a_bad_path_or_option_is_named() {
    let session = Session::on_cpu();
    session.write("t.csv", "day,n\n01/02/2024,9\n03/04/2024,10\n05/06/2024,x\n");
    let cases = [
        ("FROM 'DIR/none*.csv'", "no data files"),
        ("FROM read_parquet('DIR/t.csv')", "not in that format"),
        ("FROM read_csv()", "takes a path"),
        ("FROM read_csv('DIR/t.csv', 'DIR/t.csv')", "only one path"),
        ("FROM read_csv(['DIR/t.csv'])", "must be a string"),
        ("FROM read_csv('DIR/t.csv', skip = 1)", "there is no option skip"),
        ("FROM read_csv('DIR/t.csv', delim = '::')", "delim: expected one ASCII"),
        ("FROM 'DIR/t.csv' TABLESAMPLE (1 ROWS)", "TABLESAMPLE"),
        ("SELECT day FROM 'DIR/t.csv'", "--date-order"),
        ("SELECT max(n) FROM 'DIR/t.csv'", "cannot order"),
        ("FROM 'ftp://host/t.csv'", "starts with s3, gs, https or http"),
    ];
    session.refuses(&cases).await;
}

#[tokio::test]
async fn a_table_follows_its_files() {
    let session = Session::on_cpu();
    session.write("d/a1.csv", "n\n1\n");
    for (name, path) in [("folder", "d"), ("pattern", "d/a*.csv")] {
        session.db.register_files(name, session.dir.path().join(path)).await.unwrap();
    }
    let totals = "SELECT (SELECT sum(n) FROM folder) AS f, (SELECT sum(n) FROM pattern) AS p,
        (SELECT sum(n) FROM 'DIR/d/a1.csv') AS one";
    assert_eq!(session.sql(totals).await, "f,p,one\n1,1,1\n");
    session.write("d/b.csv", "n\n10\n");
    assert_eq!(session.sql(totals).await, "f,p,one\n11,1,1\n");
    session.write("d/a1.csv", "n\n\"2,000.5\"\n");
    assert_eq!(session.sql(totals).await, "f,p,one\n2010.5,2000.5,2000.5\n");

    session.sql("CREATE VIEW v AS FROM pattern").await;
    session.write("d/a1.csv", "n\n\"2,000.5\"\n1\n");
    session.refuses(&[("FROM v", "a1.csv: it has changed")]).await;
    fs::remove_dir_all(session.dir.path().join("d")).unwrap();
    session.refuses(&[("FROM folder", "cannot read")]).await;
    session
        .check(&[(
            "DROP TABLE folder; CREATE TABLE folder AS SELECT 3 AS n; FROM folder",
            "n\n3\n",
        )])
        .await;
}
