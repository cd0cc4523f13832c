//! A column answers to its name in any case.

use super::*;

async fn with_tables(session: Session) -> Session {
    session.write("lower.csv", "Id,Year\n1,2020\n2,2021\n");
    let copy = r#"COPY (SELECT 1 AS "Id", 5 AS "Amount", 0 AS "Order") TO 'DIR/mixed.parquet'"#;
    session.sql(copy).await;
    session.sql(r#"CREATE TABLE upper AS SELECT 5 AS "AMOUNT", 1 AS "ID", 0 AS "ORDER""#).await;
    session.db.register_dir(session.dir.path()).unwrap();
    session
}

#[tokio::test]
async fn a_result_keeps_the_spelling_of_its_table() {
    let cases = [
        ("FROM mixed", "Id,Amount,Order\n1,5,0\n"),
        ("SELECT * FROM mixed WHERE AMOUNT > 0 ORDER BY id", "Id,Amount,Order\n1,5,0\n"),
        (r#"SELECT amount, "Id" FROM mixed"#, "Amount,Id\n5,1\n"),
        ("SELECT m.amount FROM 'DIR/mixed.parquet' m", "Amount\n5\n"),
        ("SELECT -amount AS amount FROM mixed ORDER BY amount", "amount\n-5\n"),
        ("SELECT * EXCLUDE (id), 1 AS amount FROM mixed", "Amount,Order,amount\n5,0,1\n"),
        ("SELECT count(*) AS n FROM (FROM mixed UNION BY NAME FROM upper)", "n\n1\n"),
        ("CREATE VIEW v AS SELECT amount FROM mixed; FROM v", "Amount\n5\n"),
        ("COPY (SELECT id FROM v, mixed) TO 'DIR/c.json'; FROM 'DIR/c.json'", "Id\n1\n"),
        (
            r#"SELECT "Year", extract(year FROM DATE '2000-01-01') AS y FROM lower WHERE id = 1"#,
            "Year,y\n2020,2000\n",
        ),
    ];
    with_tables(Session::on_cpu()).await.check(&cases).await;
}

#[tokio::test]
async fn tables_that_spell_a_name_differently_are_joined_on_it() {
    let cases = [
        ("SELECT amount, year FROM mixed JOIN lower USING (id)", "Amount,year\n5,2020\n"),
        ("SELECT count(*) AS n FROM mixed NATURAL JOIN lower", "n\n1\n"),
        (r#"SELECT year FROM mixed m JOIN lower l ON m."Id" = l.id"#, "year\n2020\n"),
        (r#"SELECT year FROM mixed m JOIN lower l ON m.id = l."Id""#, "year\n2020\n"),
        // The inner `id` must not be taken for the outer table's.
        ("SELECT year FROM lower WHERE id IN (SELECT id FROM mixed)", "year\n2020\n"),
    ];
    with_tables(Session::on_gpu(GpuMode::Require)).await.check(&cases).await;
}

#[tokio::test]
async fn a_with_query_hides_a_table_only_in_its_scope() {
    let cases = [
        (
            "WITH mixed AS (SELECT amount + 1 AS a, 0 AS id, 0 AS z FROM mixed) SELECT a, id FROM mixed",
            "a,id\n6,0\n",
        ),
        (
            "SELECT amount, a FROM (WITH mixed AS (SELECT 1 AS a) FROM mixed), mixed",
            "Amount,a\n5,1\n",
        ),
        ("SELECT a FROM mixed m (id, a, b)", "a\n5\n"),
    ];
    with_tables(Session::on_cpu()).await.check(&cases).await;
}

#[tokio::test]
async fn columns_that_differ_only_in_case_must_be_spelled_exactly() {
    let session = Session::on_cpu();
    session.sql(r#"CREATE TABLE t AS SELECT 1 AS "Ab", 2 AS "AB""#).await;
    session.check(&[(r#"SELECT "AB" FROM t"#, "AB\n2\n")]).await;
    session.refuses(&[("SELECT ab FROM t", "No field named ab")]).await;
}
