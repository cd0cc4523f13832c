use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cuda::GpuCacheExt;

use super::{assert_fails, assert_rows, run, session, with_tables};
use crate::support::{self, Pair, Run, gpu};
use crate::tpch;

const NUMBERS: &str = "
    CREATE TABLE t (k INT, a SMALLINT, b SMALLINT, i INT, u TINYINT UNSIGNED, big BIGINT,
                    top BIGINT UNSIGNED) AS VALUES
        (1, 2475, 300, 2147483647, 1, 9223372036854775807, 18446744073709551615),
        (1, NULL, 1, 0, 200, 9223372036854775806, 1),
        (2, 1, 1, 0, 0, -9223372036854775808, 0),
        (2, 1, 1, 0, 0, -9223372036854775800, NULL),
        (3, NULL, NULL, NULL, NULL, NULL, NULL)";
const OVERFLOW: &str = "Arithmetic overflow";

async fn cpu_and_gpu() -> [SessionContext; 2] {
    [with_tables(None, NUMBERS).await, with_tables(Some(gpu()), NUMBERS).await]
}

fn assert_all_on_gpu(run: &Run) {
    run.assert_on_gpu();
    assert!(!run.explained().contains("__cpu_"), "{}", run.explained());
}

#[tokio::test]
async fn operators_are_exact_or_fail() {
    let [cpu, gpu] = cpu_and_gpu().await;
    let sql = "SELECT max(a * b), max(i + i + i), min(u - u - u), min(-a), max(big - k * 0),
                      max(top * CAST(u AS BIGINT UNSIGNED)) FROM t";
    let rows = "742500,6442450941,-200,-2475,9223372036854775807,18446744073709551615";
    assert_rows(&cpu, sql, rows).await;
    assert_all_on_gpu(&assert_rows(&gpu, sql, rows).await);
    for expr in ["big + 1", "big - 1", "big * 2", "-big", "i * i * i", "top * top", "u - top"] {
        for ctx in [&cpu, &gpu] {
            assert_fails(ctx, &format!("SELECT max({expr}) FROM t"), OVERFLOW).await;
        }
    }
}

#[tokio::test]
async fn shifts_are_exact_or_fail() {
    let [cpu, gpu] = cpu_and_gpu().await;
    run(&gpu, "SET gpu.kernels = 'interpreted'").await.unwrap();
    let sql =
        "SELECT max(i << k), min(big >> k), min(big >> b), max(top >> u), min(-k << 61) FROM t";
    let rows = "4294967294,-2305843009213693952,-4611686018427387904,9223372036854775807,-6917529027641081856";
    assert_rows(&cpu, sql, rows).await;
    assert_all_on_gpu(&assert_rows(&gpu, sql, rows).await);
    for expr in ["big << 1", "k << b", "top << u", "k >> -k"] {
        for ctx in [&cpu, &gpu] {
            assert_fails(ctx, &format!("SELECT max({expr}) FROM t"), OVERFLOW).await;
        }
    }
}

#[tokio::test]
async fn operators_are_checked_wherever_they_are() {
    let ctx = with_tables(None, NUMBERS).await;
    for (sql, rows) in [
        ("SELECT CAST(2475 AS SMALLINT) * CAST(300 AS SMALLINT)", "742500"),
        ("SELECT k FROM t WHERE a * b > 40000", "1"),
        ("SELECT b << b / b, -5 >> k, big >> 64 FROM t WHERE a > 1", "600,-3,0"),
        ("SELECT -(a & b), -a & a FROM t WHERE a > 1", "-296,1"),
        (
            "SELECT x * b FROM (SELECT a AS x, b FROM t WHERE a > 1 UNION ALL SELECT 0.5, b FROM t WHERE a > 1)",
            "150.0 742500.0",
        ),
        ("CREATE VIEW v AS SELECT a * b AS p FROM t; SELECT max(p) FROM v", "742500"),
        (
            "SELECT p FROM v WHERE EXISTS (SELECT 1 FROM t WHERE i > p + 2146741146) AND p > 1",
            "742500",
        ),
        ("SELECT a * b, count(*) FROM t WHERE a > 1 GROUP BY ROLLUP (a * b)", "742500,1 NULL,1"),
        (
            "CREATE TABLE s (n SMALLINT); INSERT INTO s SELECT a + b FROM t; SELECT max(n) FROM s",
            "2775",
        ),
        (
            "WITH RECURSIVE r AS (SELECT a AS n FROM t WHERE a > 1 UNION ALL
             SELECT n + n FROM r WHERE n < 5000) SELECT n FROM r",
            "2475 4950 9900",
        ),
    ] {
        assert_rows(&ctx, sql, rows).await;
    }
    for sql in [
        "SELECT 9223372036854775807 + 1",
        "VALUES (9223372036854775807 * 2)",
        "SELECT 1 << 63",
        "SELECT 1 << 64",
        "SELECT 1 >> -1",
        "SELECT k FROM t WHERE big + 1 < 0",
        "SELECT k FROM t ORDER BY -big",
        "SELECT 1 FROM t JOIN t u ON t.big * 2 = u.k",
        "SELECT (SELECT max(big) FROM t) + 1",
        "SELECT k FROM t WHERE k IN (SELECT big + big FROM t)",
        "SELECT rank() OVER (ORDER BY big + 1) FROM t",
        "SELECT big / -1 FROM t",
        "SELECT abs(big) FROM t",
        "CREATE TABLE w AS SELECT big + 1 FROM t",
        "UPDATE t SET big = big + 1",
    ] {
        assert_fails(&ctx, sql, "overflow").await;
    }
}

#[tokio::test]
async fn only_the_result_of_a_sum_can_overflow() {
    let [cpu, gpu] = cpu_and_gpu().await;
    for (sql, rows) in [
        ("SELECT sum(big), sum(DISTINCT big), sum(DISTINCT k), sum(i) FROM t", "5,5,6,2147483647"),
        (
            "SELECT k, sum(a), sum(top) FILTER (WHERE b = 1) FROM t GROUP BY k",
            "1,2475,1 2,2,0 3,NULL,NULL",
        ),
    ] {
        assert_rows(&cpu, sql, rows).await;
        assert_all_on_gpu(&assert_rows(&gpu, sql, rows).await);
    }
    for ctx in [&cpu, &gpu] {
        for sql in [
            "SELECT sum(big) FROM t GROUP BY k",
            "SELECT sum(top) FROM t",
            "SELECT sum(DISTINCT big) FROM t WHERE k = 1",
            "SELECT sum(arrow_cast(big, 'Duration(ns)')) FROM t WHERE k = 2",
            "SELECT sum(arrow_cast(k * 200000000, 'Decimal32(9, 0)')) FROM t",
            "SELECT sum(big) OVER (PARTITION BY k) FROM t",
            "SELECT sum(DISTINCT big) OVER (ORDER BY big ROWS 1 PRECEDING) FROM t",
        ] {
            assert_fails(ctx, sql, "too large").await;
        }
    }
    let sql = "SELECT sum(big) OVER (), sum(k) OVER w, sum(DISTINCT k) OVER w FROM t
               WINDOW w AS (ORDER BY k ROWS 1 PRECEDING)";
    assert_rows(&cpu, sql, "5,1,1 5,2,1 5,3,3 5,4,2 5,5,5").await;
    let sql = "SET datafusion.execution.skip_partial_aggregation_probe_rows_threshold = 1;
               SET datafusion.execution.skip_partial_aggregation_probe_ratio_threshold = 0;
               SELECT sum(value) FILTER (WHERE nullif(value, 7) > 5) FROM range(12) GROUP BY value % 2";
    assert_rows(&cpu, sql, "20 24").await;
}

#[tokio::test]
async fn a_sum_of_decimals_past_38_digits_fails() {
    let [cpu, gpu] = cpu_and_gpu().await;
    let huge = format!("CAST('{}' AS DECIMAL(38, 0))", "9".repeat(38));
    let table = format!("CREATE TABLE d AS SELECT value AS k, {huge} AS v FROM range(3)");
    let fits = "SELECT sum(v) FROM d WHERE k = 0";
    for ctx in [&cpu, &gpu] {
        run(ctx, &table).await.unwrap();
        for sql in [
            "SELECT sum(v) FROM d WHERE k < 2",
            "SELECT sum(-v) FROM d GROUP BY k / 2",
            "SELECT sum(DISTINCT v - k) FROM d WHERE k < 2",
            "SELECT sum(v) OVER (ORDER BY k ROWS 1 PRECEDING) FROM d",
        ] {
            assert_fails(ctx, sql, "too large").await;
        }
    }
    assert_rows(&cpu, fits, &"9".repeat(38)).await;
    assert_all_on_gpu(&assert_rows(&gpu, fits, &"9".repeat(38)).await);
    // These wrap to a number of 38 digits.
    assert_fails(&cpu, "SELECT sum(v) FROM d", "too large").await;
    assert_fails(&cpu, "SELECT sum(v) FROM d GROUP BY k / 3", "too large").await;
}

#[tokio::test]
async fn an_average_of_durations_is_exact() {
    let [cpu, gpu] = cpu_and_gpu().await;
    let mean = "avg(arrow_cast(big, 'Duration(ns)'))";
    let sql = format!("SELECT k, CAST({mean} AS BIGINT), arrow_typeof({mean}) FROM t GROUP BY k");
    let rows = "1,9223372036854775806,Duration(ns) 2,-9223372036854775804,Duration(ns) \
                3,NULL,Duration(ns)";
    assert_rows(&cpu, &sql, rows).await;
    assert_rows(&gpu, &sql, rows).await.assert_on_gpu();
    let sql = format!("SELECT DISTINCT CAST({mean} OVER (PARTITION BY k) AS BIGINT) FROM t");
    assert_rows(&cpu, &sql, "-9223372036854775804 9223372036854775806 NULL").await;
    let sql = format!("SELECT CAST({mean} AS BIGINT) FROM t WHERE k < 2 GROUP BY ROLLUP (k)");
    assert_rows(&cpu, &sql, "9223372036854775806 9223372036854775806").await;
}

#[tokio::test]
async fn grouped_extremes_of_floats_can_be_infinite() {
    let table = "CREATE TABLE f (k INT, v DOUBLE) AS VALUES (1, 'inf'), (1, 'inf'), (2, '-inf'),
                 (3, 'NaN'), (3, '1'), (3, '2'), (4, NULL)";
    let sql = "SELECT k, min(v), max(v), max(v::REAL) FILTER (WHERE k > 1) FROM f GROUP BY k";
    let rows = "1,inf,inf,NULL 2,-inf,-inf,-inf 3,1.0,NaN,NaN 4,NULL,NULL,NULL";
    let (cpu, gpu) = (with_tables(None, table).await, with_tables(Some(gpu()), table).await);
    assert_rows(&cpu, sql, rows).await;
    assert_rows(&gpu, sql, rows).await.assert_on_gpu();
    let sql = "SELECT max(v) AS m FROM f WHERE k < 3 GROUP BY k ORDER BY m DESC LIMIT 2";
    assert_rows(&cpu, sql, "-inf inf").await;
}

#[tokio::test]
async fn columns_keep_their_names_and_sums_their_types() {
    let strict = with_tables(None, NUMBERS).await;
    let stock = SessionContext::new();
    stock.sql(NUMBERS).await.unwrap();
    for sql in [
        "SELECT a * b, a + (b - k) * 2 + 1, -a, k << 1, sum(a * b) OVER (ORDER BY a + b) FROM t",
        "SELECT k + 1, sum(a * b), sum(DISTINCT u), sum(k) FILTER (WHERE k + 1 > 2) FROM t GROUP BY 1",
    ] {
        let ours = run(&strict, sql).await.unwrap().plan.schema();
        let theirs = Run::new(&stock, sql).await.unwrap().plan.schema();
        for (ours, theirs) in ours.fields().iter().zip(theirs.fields()) {
            assert_eq!(ours.name(), theirs.name());
            assert!(!ours.name().starts_with("sum") || ours == theirs, "{ours} is not {theirs}");
        }
    }
}

#[tokio::test]
async fn a_cached_tables_narrower_arithmetic_gives_the_same_answer() {
    let tables = "CREATE TABLE c AS SELECT value % 7 AS k, value % 100 AS v FROM range(1000)";
    let sql = "SELECT k, sum(v * v + k - 1) FROM c GROUP BY k";
    let ctx = with_tables(Some(gpu()), tables).await;
    ctx.cache_on_gpu("c").await.unwrap();
    let stock = SessionContext::new();
    stock.sql(tables).await.unwrap();
    let (ours, theirs) = (run(&ctx, sql).await.unwrap(), Run::new(&stock, sql).await.unwrap());
    assert_all_on_gpu(&ours);
    ours.answer(Some(&[])).check(&theirs.answer(Some(&[]))).unwrap();
}

#[tokio::test]
async fn tpch_keeps_its_plans() {
    let config = || tpch::with_decimal_literals(SessionConfig::new().with_target_partitions(2));
    let (strict, plain) = (session(Some(gpu()), config()), support::session(gpu(), config()));
    tpch::register(&Pair { stock: plain.clone(), gpu: strict.clone() }, tpch::SMALLEST_SCALE);
    for number in 1..=22 {
        let explained = async |ctx: &SessionContext| {
            let frame = ctx.sql(tpch::query(number)).await.unwrap();
            Run { plan: frame.create_physical_plan().await.unwrap(), batches: vec![] }.explained()
        };
        assert_eq!(explained(&strict).await, explained(&plain).await, "Q{number}");
    }
}

#[tokio::test]
async fn a_prepared_statement_is_wide_too() {
    let ctx = with_tables(None, "CREATE TABLE t(a INT) AS VALUES (2000000000)").await;
    let sql = "PREPARE p(INT) AS SELECT a * $1 FROM t; EXECUTE p(3)";
    assert_rows(&ctx, sql, "6000000000").await;
}
