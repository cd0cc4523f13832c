use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, Date32Array, DictionaryArray, Int8Array, Int64Array, RecordBatch,
    StringArray,
};
use datafusion::arrow::compute::{cast, concat_batches, sort_to_indices, take_record_batch};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_plan::{collect, displayable};

use crate::support::{Pair, Run};
use crate::tables::{mixed, scattered};

pub fn pair() -> Pair {
    let pair = Pair::new();
    pair.register("t", scattered(&mixed(1, 1500, 9)));
    pair
}

/// Beside a join, so that the projection runs on the GPU.
pub fn select(exprs: &[&str]) -> String {
    let named: Vec<_> =
        exprs.iter().enumerate().map(|(at, expr)| format!("{expr} AS e{at}")).collect();
    format!("SELECT id, {} FROM t LEFT SEMI JOIN t u USING (id)", named.join(", "))
}

fn by_id(run: &Run) -> RecordBatch {
    let batch = concat_batches(&run.plan.schema(), &run.batches).unwrap();
    take_record_batch(&batch, &sort_to_indices(batch.column(0), None, None).unwrap()).unwrap()
}

/// Bit for bit: floats too.
pub async fn check(pair: &Pair, exprs: &[&str]) {
    let sql = select(exprs);
    let (run, stock) =
        (Run::new(&pair.gpu, &sql).await.unwrap(), Run::new(&pair.stock, &sql).await.unwrap());
    run.assert_on_gpu();
    assert!(!run.has("ProjectionExec"), "{}", run.explained());
    let (ours, theirs) = (by_id(&run), by_id(&stock));
    assert_eq!(ours.num_rows(), theirs.num_rows());
    for (at, expr) in exprs.iter().enumerate() {
        for row in 0..ours.num_rows() {
            let id = ours.column(0).as_primitive::<Int64Type>().value(row);
            let [ours, theirs] = [&ours, &theirs].map(|batch| batch.column(at + 1).slice(row, 1));
            assert_eq!(&ours, &theirs, "{expr}, for id {id}");
        }
    }
}

/// Each expression fails on the CPU and on the GPU, with an error that has this text.
pub async fn check_failures(pair: &Pair, failures: &[(&str, &str)]) {
    for &(expr, message) in failures {
        let sql = select(&[expr]);
        let stock = Run::new(&pair.stock, &sql).await.err().expect(expr).to_string();
        assert!(stock.contains(message), "stock: {expr}: {stock}");
        let plan = pair.gpu.sql(&sql).await.unwrap().create_physical_plan().await.unwrap();
        let explained = displayable(plan.as_ref()).indent(false).to_string();
        assert!(
            explained.contains("GpuProjectionExec") && !explained.contains(" ProjectionExec"),
            "{explained}"
        );
        let error = collect(plan, pair.gpu.task_ctx()).await.expect_err(expr).to_string();
        assert!(error.contains(message), "{expr}: {error}");
    }
}

#[tokio::test]
async fn integer_arithmetic_wraps() {
    let exprs = [
        "i8 + i8",
        "i16 * i16",
        "i32 - small",
        "i64 * k",
        "u8 + u8",
        "u16 * u16",
        "u32 * u32",
        "u64 + u64",
        "-i8",
        "-i64",
        "k / small",
        "i64 / 7",
        "i32 % small",
        "i64 % small",
        "u64 / arrow_cast(3, 'UInt64')",
    ];
    check(&pair(), &exprs).await;
}

#[tokio::test]
async fn float_arithmetic_makes_the_same_bits() {
    let exprs = [
        "f64 + plain",
        "f64 - f64",
        "f64 * k",
        "f64 / k",
        "f64 % plain",
        "plain % k",
        "-f64",
        "plain * plain + plain",
        "f32 + f32",
        "f32 - f32",
        "f32 / f32",
        "f32 * CAST(plain AS REAL)",
        "f32 % CAST(plain AS REAL)",
        "-f32",
    ];
    check(&pair(), &exprs).await;
}

#[tokio::test]
async fn decimal_arithmetic_is_exact() {
    let exprs = [
        "price + rate",
        "rate - price",
        "price * rate",
        "price * price * rate",
        "price / rate",
        "rate / price",
        "price % rate",
        "1 - price",
        "-huge",
        "huge + huge",
        "huge - price",
        "huge * CAST(small % 8 AS DECIMAL(1, 0))",
    ];
    check(&pair(), &exprs).await;
}

#[tokio::test]
async fn abs_of_every_kind_of_number() {
    let exprs = [
        "abs(small)",
        "abs(k)",
        "abs(i8 / arrow_cast(2, 'Int8'))",
        "abs(i16 + arrow_cast(2, 'Int16'))",
        "abs(CAST(i32 AS BIGINT))",
        "abs(u8)",
        "abs(u64)",
        "abs(f32)",
        "abs(f64)",
        "abs(huge)",
        "abs(arrow_cast(rate, 'Decimal32(6, 4)'))",
        "abs(arrow_cast(price, 'Decimal64(15, 2)'))",
        // The least value of each width of decimal wraps.
        "abs(arrow_cast(id % 2 * 65536, 'Decimal32(9, 0)') * arrow_cast(-32768, 'Decimal32(9, 0)'))",
        "abs(CAST(i64 AS DECIMAL(19, 0)) * CAST('18446744073709551616' AS DECIMAL(20, 0)))",
    ];
    let pair = pair();
    check(&pair, &exprs).await;

    let own = Arc::new(|args: &[ColumnarValue]| Ok(args[0].clone()));
    let own = create_udf("abs", vec![DataType::Int64], DataType::Int64, Volatility::Immutable, own);
    [&pair.stock, &pair.gpu].iter().for_each(|ctx| ctx.register_udf(own.clone()));
    assert!(pair.check("SELECT sum(abs(k)) FROM t").await.explained().contains("__cpu_1"));
}

#[tokio::test]
async fn comparisons_and_three_valued_logic() {
    let exprs = [
        "i64 < k",
        "u64 >= u32",
        "i8 <> small",
        "price <= rate",
        "huge > 0",
        "day > DATE '1970-01-01'",
        "f64 = 0.0",
        "f64 < CAST(f32 AS DOUBLE)",
        "f64 = CAST(f32 AS DOUBLE)",
        "f32 >= -f32",
        "flag < (k > 3)",
        "text < viewed",
        "text = large",
        "viewed >= 'é'",
        "k BETWEEN small AND 5",
        "flag AND k > 3",
        "flag OR k > 3",
        "NOT flag",
        "flag IS TRUE",
        "text IS NULL",
        "huge IS NOT NULL",
        "text IS DISTINCT FROM viewed",
        "f64 IS NOT DISTINCT FROM -f64",
    ];
    check(&pair(), &exprs).await;
}

#[tokio::test]
async fn case_and_in() {
    let exprs = [
        "CASE WHEN flag THEN price WHEN k > 3 THEN rate END",
        "CASE k WHEN 1 THEN 'one' WHEN small THEN text ELSE viewed END",
        "CASE WHEN k <> 0 THEN 60 / k ELSE NULL END",
        "CASE WHEN k = 0 THEN 0 WHEN 60 / k > 20 THEN 1 ELSE 60 % k END",
        "coalesce(k, small, 0)",
        "k IN (1, 2, 3, 5, 8)",
        "k NOT IN (1, 2, 3, 5, NULL)",
        "viewed IN ('', 'é', 'thirteen byte', 'x')",
        "f64 IN (0.0, 1.5, 7.0, CAST('NaN' AS DOUBLE))",
        "day IN ('1970-01-01', '2000-02-29', '2000-03-01', '2001-01-01')",
    ];
    check(&pair(), &exprs).await;
}

#[tokio::test]
async fn casts() {
    let exprs = [
        "CAST(i8 AS BIGINT)",
        "CAST(u32 AS BIGINT)",
        "CAST(small AS TINYINT)",
        "CAST(flag AS INT)",
        "CAST(i64 AS DOUBLE)",
        "CAST(u64 AS REAL)",
        "CAST(i32 AS REAL)",
        "CAST(f64 AS REAL)",
        "CAST(f32 AS DOUBLE)",
        "CAST(-plain AS INT)",
        "CAST(plain * small AS DECIMAL(12, 2))",
        "CAST(plain AS DECIMAL(38, 30))",
        "CAST(i64 AS DECIMAL(25, 5))",
        "CAST(u64 AS DECIMAL(20, 0))",
        "CAST(price AS DOUBLE)",
        "CAST(huge AS DOUBLE)",
        "CAST(huge AS REAL)",
        "CAST(price AS BIGINT)",
        "CAST(price AS DECIMAL(15, 1))",
        "CAST(rate AS DECIMAL(3, 0))",
        "CAST(price AS DECIMAL(30, 10))",
        "CAST(huge AS DECIMAL(38, 0))",
        "arrow_cast(viewed, 'LargeUtf8')",
    ];
    check(&pair(), &exprs).await;
}

#[tokio::test]
async fn like_and_substring_know_characters_and_escapes() {
    let exprs = [
        "text LIKE 'a%'",
        "viewed LIKE '%b'",
        "large LIKE '%this%ends'",
        "text NOT LIKE '%e%e%'",
        "viewed LIKE '_'",
        "text LIKE '%__ crab'",
        "text LIKE 'na_ve _%'",
        r"text LIKE 'a\%_'",
        r"text LIKE 'a\\%'",
        r"text LIKE '%\'",
        "text LIKE 'line_b%k'",
        "text LIKE '%_%_'",
        "text LIKE large",
        "viewed LIKE NULL",
        "substr(text, 2, 6)",
        "substr(viewed, small)",
        "substr(large, small, 4)",
        "substring(viewed FROM 7 FOR 1)",
        "substr(text, -3, 9223372036854775807)",
        "substr(viewed, 9223372036854775807, 5)",
        "substr(text, 1, 0)",
    ];
    check(&pair(), &exprs).await;
}

#[tokio::test]
async fn date_parts_over_a_whole_cycle_and_at_the_limits() {
    let edges = [i32::MIN, -96_465_293, -96_465_292, 95_026_236, 95_026_237, i32::MAX];
    let days = Date32Array::from_iter_values(
        (-800_000..150_000).step_by(97).chain(10_900..11_400).chain(edges),
    );
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..days.len() as i64));
    let pair = Pair::new();
    pair.register(
        "t",
        vec![vec![
            RecordBatch::try_from_iter_with_nullable([
                ("id", ids, false),
                ("d", Arc::new(days), true),
            ])
            .unwrap(),
        ]],
    );
    let exprs = [
        "extract(year FROM d)",
        "date_part('quarter', d)",
        "date_part('MONTH', d)",
        "extract(day FROM d)",
    ];
    check(&pair, &exprs).await;
}

#[tokio::test]
async fn what_fails_on_the_cpu_fails_here() {
    let pair = pair();
    let failures = [
        ("small / k", "Divide by zero"),
        ("small % k", "Divide by zero"),
        ("i64 / small", "Arithmetic overflow"),
        ("price / (rate - rate)", "Divide by zero"),
        ("huge * huge", "Arithmetic overflow"),
        ("huge * 9 + huge * 9", "Arithmetic overflow"),
        ("huge * 9 - huge * -9", "Arithmetic overflow"),
        ("CAST(i64 AS INT)", "Cast error"),
        ("CAST(small AS BIGINT UNSIGNED)", "Cast error"),
        ("CAST(f64 AS BIGINT)", "Cast error"),
        ("CAST(price AS DECIMAL(6, 2))", "Invalid argument"),
        ("CAST(id AS DECIMAL(4, 2))", "Invalid argument"),
        ("CAST(plain AS DECIMAL(4, 2))", "Invalid argument"),
        ("CAST(i64 AS DECIMAL(38, 30))", "Arithmetic overflow"),
        ("CAST(huge AS DECIMAL(38, 9))", "Cast error"),
        ("arrow_cast(price, 'Decimal32(6, 2)')", "Cast error"),
        ("arrow_cast(rate, 'Decimal32(3, 2)')", "Invalid argument"),
        ("arrow_cast(id, 'Decimal32(4, 2)')", "Invalid argument"),
        ("arrow_cast(small % 8 * 100, 'Decimal32(9, 8)')", "Arithmetic overflow"),
        ("arrow_cast(f64, 'Decimal64(18, 2)')", "Cast error"),
        ("arrow_cast(plain * 1e10, 'Decimal32(9, 2)')", "Cast error"),
        (
            "arrow_cast(rate, 'Decimal32(6, 4)') * arrow_cast(rate, 'Decimal32(6, 4)')",
            "Arithmetic overflow",
        ),
        ("id + -(SELECT min(i64) FROM t)", "Arithmetic overflow"),
        ("id + -((SELECT max(i64) FROM t) + 1)", "Arithmetic overflow"),
        ("substr(text, 1, small)", "negative count"),
        ("abs(i8)", "Compute error"),
        ("abs(i16)", "overflow on abs"),
        ("abs(i32)", "overflow on abs"),
        ("abs(i64)", "overflow on abs"),
    ];
    check_failures(&pair, &failures).await;
}

#[tokio::test]
async fn a_dictionary_declared_not_null_may_have_a_null_among_its_values() {
    for values in [DataType::Utf8, DataType::Int64, DataType::Float64, DataType::Boolean] {
        let values = cast(&StringArray::from(vec![None, Some("1")]), &values).unwrap();
        let column = DictionaryArray::new(Int8Array::from(vec![0, 1, 0]), values);
        let numbers = Arc::new(Int64Array::from_iter_values(0..3));
        let columns: [(_, ArrayRef, _); 2] =
            [("k", numbers, false), ("c", Arc::new(column), false)];
        let pair = Pair::new();
        pair.register("t", vec![vec![RecordBatch::try_from_iter_with_nullable(columns).unwrap()]]);
        for filter in ["", "AND gcd(k, value) < 9"] {
            let sql = format!("SELECT k, c FROM t JOIN range(3) ON k = value {filter}");
            let run = pair.check(&sql).await;
            let nulls = run.batches.iter().map(|batch| batch.column(1).logical_null_count());
            assert_eq!(nulls.sum::<usize>(), 2);
        }
    }
}

#[tokio::test]
async fn a_failing_expression_sees_only_the_rows_that_reach_it() {
    let pair = pair();
    pair.check("SELECT sum(100 / k) FROM t WHERE k <> 0").await;
    pair.check("SELECT count(*) FROM t JOIN (SELECT * FROM t WHERE k <> 0) u ON t.id = u.id AND t.small / t.k < u.small").await;
    for condition in ["id < 0", "k IS NULL"] {
        let build = format!("(SELECT k FROM t WHERE {condition} LIMIT 5)");
        let sql = format!("SELECT id FROM {build} u RIGHT SEMI JOIN t ON u.k = 10 / t.k");
        assert!(pair.compare(&sql, None).await.has("GpuHashJoinExec"));
    }
    // A NULL on one side spares the other its rescaling.
    check(&pair, &["huge + CAST(CASE WHEN huge = 0 THEN rate END AS DECIMAL(38, 20))"]).await;
}

#[tokio::test]
async fn scalar_subqueries_of_each_kind_of_value() {
    let sql = "SELECT k, count(*), count((SELECT max(k) FROM t WHERE id < 0)) FROM t
        WHERE price > (SELECT avg(rate) FROM t) OR text = (SELECT text FROM t WHERE id = 3) GROUP BY k";
    let run = pair().check(sql).await;
    assert!(run.explained().contains("GpuFilterExec: predicate=CAST(price"), "{}", run.explained());
}

#[tokio::test]
async fn literals_and_names_stay_data() {
    let sql = r#"SELECT '"); */ #error \' AS "*/ ""x"" //", count(*) FROM t WHERE text <> '/* \ "' GROUP BY 1"#;
    assert_eq!(pair().check(sql).await.rows(), 1);
}

#[tokio::test]
async fn narrow_decimals_and_timestamps() {
    let pair = pair();
    let narrow = "CREATE TABLE narrow AS SELECT id, moment, arrow_cast(small / 4.0, 'Decimal32(5, 2)') AS a,
        arrow_cast(k + 0.5, 'Decimal32(3, 1)') AS b, arrow_cast(small, 'Decimal64(12, 3)') AS c,
        arrow_cast(i64, 'Timestamp(Second, None)') AS far, arrow_cast(i64, 'Timestamp(Nanosecond, None)') AS near FROM t";
    for ctx in [&pair.stock, &pair.gpu] {
        for sql in [narrow, "DROP TABLE t", "CREATE TABLE t AS SELECT * FROM narrow"] {
            ctx.sql(sql).await.unwrap().collect().await.unwrap();
        }
    }
    check(
        &pair,
        &[
            "a + b",
            "a - a",
            "a * b",
            "a / b",
            "a % b",
            "-c",
            "c * c",
            "CAST(c AS DOUBLE)",
            "CAST(a AS DECIMAL(20, 1))",
            "CAST(a AS REAL)",
            "CAST(a AS INT)",
            "CAST(c AS SMALLINT)",
            "arrow_cast(a, 'Decimal32(4, 1)')",
            "arrow_cast(a, 'Decimal32(9, 4)')",
            "arrow_cast(a, 'Decimal64(15, 10)')",
            "arrow_cast(c, 'Decimal32(6, 1)')",
            "arrow_cast(CAST(a AS DECIMAL(20, 5)), 'Decimal32(5, 1)')",
            "arrow_cast(id, 'Decimal64(9, 2)')",
            "arrow_cast(id + 4294967296, 'Decimal32(9, 2)')",
            "arrow_cast(id / -8.0, 'Decimal32(7, 2)')",
        ],
    )
    .await;
    let parts = ["year", "quarter", "month", "day", "dow", "hour", "minute"];
    let parts =
        ["far", "near"].map(|column| parts.map(|part| format!("date_part('{part}', {column})")));
    check(&pair, &Vec::from_iter(parts.as_flattened().iter().map(String::as_str))).await;
}
