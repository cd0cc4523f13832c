use datafusion::prelude::SessionConfig;

use crate::support::{Pair, Run, many_rows, metric};
use crate::tables::{mixed, scattered};

fn pair() -> Pair {
    let pair = Pair::new();
    pair.register("t", scattered(&mixed(1, 3000, 700)));
    pair
}

fn every_aggregate() -> String {
    let calls = |functions: &str, columns: &str| -> Vec<String> {
        let of = |function| columns.split(' ').map(move |column| format!("{function}({column})"));
        functions.split(' ').flat_map(of).collect()
    };
    let calls = [
        calls("count", "* text f64 huge"),
        calls("sum", "i8 i64 u64 plain price huge"),
        calls("avg", "small plain price rate"),
        calls("min max", "flag i8 u16 i32 u32 i64 u64 plain price huge day moment text viewed"),
        calls("bit_and bit_or bit_xor", "i8 u64"),
        calls("bool_and bool_or", "flag"),
        calls("var var_pop stddev stddev_pop", "plain"),
    ];
    calls.concat().join(", ")
}

#[tokio::test]
async fn every_aggregate_over_no_few_and_many_groups() {
    let (pair, aggregates) = (pair(), every_aggregate());
    pair.check(&format!("SELECT {aggregates} FROM t WHERE id >= 0")).await;
    for key in ["flag", "k"] {
        pair.check(&format!("SELECT {key}, {aggregates} FROM t GROUP BY {key}")).await;
    }
}

#[tokio::test]
async fn no_input_gives_one_row_or_no_group() {
    let (pair, aggregates) = (pair(), every_aggregate());
    assert_eq!(pair.check(&format!("SELECT {aggregates} FROM t WHERE id >= 5000")).await.rows(), 1);
    assert_eq!(pair.check("SELECT k, count(*) FROM t WHERE id < 0 GROUP BY k").await.rows(), 0);
}

#[tokio::test]
async fn keys_of_every_type_and_number() {
    let pair = pair();
    for keys in [
        "i64, u64",
        "f64",
        "f32, flag",
        "huge, moment",
        "text, large, viewed",
        "i8, u8, i16, u16, i32, u32, day, price",
    ] {
        pair.check(&format!("SELECT {keys}, count(*) FROM t GROUP BY {keys}")).await;
    }
    pair.check("SELECT DISTINCT viewed, k % 3 FROM t").await;
    pair.check("SELECT small, count(DISTINCT text) FROM t GROUP BY small").await;
}

#[tokio::test]
async fn a_filter_keeps_rows_out_but_not_their_groups() {
    let sql = "SELECT k, count(*) FILTER (WHERE flag), avg(price) FILTER (WHERE small > 3) FROM t GROUP BY k";
    pair().check(sql).await;
}

#[tokio::test]
async fn regr_count_counts_the_pairs_without_a_null() {
    let pair = pair();
    let calls = "regr_count(f64, plain), regr_count(1, k), regr_count(NULL, id), \
                 regr_count(id, small) FILTER (WHERE flag)";
    for sql in [
        format!("SELECT {calls} FROM t"),
        format!("SELECT {calls} FROM t WHERE id < 0"),
        format!("SELECT k, {calls} FROM t GROUP BY k"),
        format!("SELECT {calls}, count(DISTINCT i8) FROM t GROUP BY ROLLUP (flag)"),
    ] {
        assert!(!pair.check(&sql).await.explained().contains("__cpu"));
    }
    for ctx in [&pair.stock, &pair.gpu] {
        let error = Run::new(ctx, "SELECT regr_count(1 / i8, k) FROM t WHERE k IS NULL").await;
        assert!(error.err().unwrap().to_string().contains("Divide by zero"));
    }
}

#[tokio::test]
async fn statistics_of_two_variables() {
    let pair = pair();
    pair.use_kernels("interpreted").await;
    let functions = "covar_pop covar_samp corr regr_slope regr_intercept regr_r2 regr_avgx regr_avgy regr_sxx regr_syy regr_sxy";
    for arguments in
        ["(plain, id)", "(id + 1e6 * small, k) FILTER (WHERE flag)", "(3, id)", "(id, 3)"]
    {
        let calls = Vec::from_iter(functions.split(' ').map(|name| format!("{name}{arguments}")))
            .join(", ");
        for rest in ["", "WHERE id < 0", "WHERE id = 1", "GROUP BY i8"] {
            pair.check(&format!("SELECT {calls} FROM t {rest}")).await;
        }
    }
    let nan = "CASE WHEN id = 5 THEN CAST('NaN' AS DOUBLE) ELSE id END";
    for rest in ["", "GROUP BY id < 9"] {
        let calls =
            format!("corr({nan}, id), isnan(corr({nan}, {nan})), isnan(covar_pop(id, {nan}))");
        pair.check(&format!("SELECT {calls} FROM t {rest}")).await;
    }
}

#[tokio::test]
async fn groups_outgrow_their_table_and_the_chunks_their_strings_came_in() {
    let (pair, rows) = (Pair::new(), many_rows());
    let sql = format!(
        "SELECT name, count(*), sum(value), max(value) FROM (
           SELECT value, concat('a name of some length, ', value % {}) AS name FROM generate_series(1, {rows}))
         GROUP BY name",
        rows * 2 / 3
    );
    assert_eq!(pair.check(&sql).await.rows(), rows * 2 / 3);
}

#[tokio::test]
async fn wide_sums_carry_and_borrow_under_contention() {
    let sql = "SELECT value % 2 AS odd, sum(d) AS up, sum(-d) AS down FROM (
        SELECT value, CAST('18446744073709551615' AS DECIMAL(30, 0)) + value % 2 AS d FROM generate_series(1, 20000))
        GROUP BY 1 ORDER BY 1";
    insta::assert_snapshot!(Pair::new().check(sql).await.table(), @r"
    +-----+--------------------------+---------------------------+
    | odd | up                       | down                      |
    +-----+--------------------------+---------------------------+
    | 0   | 184467440737095516150000 | -184467440737095516150000 |
    | 1   | 184467440737095516160000 | -184467440737095516160000 |
    +-----+--------------------------+---------------------------+
    ");
}

#[tokio::test]
async fn special_floats_sum_and_order_as_on_the_cpu() {
    let pair = pair();
    pair.check("SELECT min(f64), max(f64), min(f32), max(f32) FROM t WHERE id >= 0").await;
    pair.check("SELECT f64, sum(f64), avg(f64) FROM t GROUP BY f64").await;
}

/// DataFusion's grouped min and max start from finite values, and let them show.
#[tokio::test]
async fn grouped_float_extremes_use_the_total_order() {
    let sql = "SELECT g, min(CAST(s AS DOUBLE)) AS low, max(CAST(s AS DOUBLE)) AS high
        FROM (VALUES (1, '-inf'), (2, 'inf'), (3, 'NaN'), (3, '7')) t(g, s) GROUP BY g ORDER BY g";
    let run = Run::new(&Pair::new().gpu, sql).await.unwrap();
    run.assert_on_gpu();
    insta::assert_snapshot!(run.table(), @r"
    +---+------+------+
    | g | low  | high |
    +---+------+------+
    | 1 | -inf | -inf |
    | 2 | inf  | inf  |
    | 3 | 7.0  | NaN  |
    +---+------+------+
    ");
}

/// Queries compare a float sum with the same sum made again, as in `= (SELECT max(total) ...)`.
#[tokio::test]
async fn float_sums_do_not_depend_on_the_order_of_rows() {
    let pair = pair();
    let totals = |order| {
        format!(
            "(SELECT small, sum(plain * k) AS total FROM (SELECT * FROM t ORDER BY id {order} LIMIT 9999) GROUP BY 1)"
        )
    };
    let sql =
        format!("SELECT * FROM {} x JOIN {} y ON x.total = y.total", totals("ASC"), totals("DESC"));
    let run = Run::new(&pair.gpu, &sql).await.unwrap();
    run.assert_on_gpu();
    assert_eq!(run.rows(), 9);
}

#[tokio::test]
async fn dozens_of_keys() {
    let keys = (2..40).map(|modulus| format!("id % {modulus}")).collect::<Vec<_>>().join(", ");
    pair().check(&format!("SELECT {keys}, count(*) FROM t GROUP BY {keys}")).await;
}

#[tokio::test]
async fn a_group_of_nulls_sums_to_null_and_a_bigint_sum_wraps() {
    let sql = "SELECT g, sum(v) AS total, count(v) AS n FROM (VALUES (1, NULL), (2, 0), (2, NULL),
        (3, 9223372036854775807), (3, 2)) t(g, v) GROUP BY g ORDER BY g";
    insta::assert_snapshot!(Pair::new().check(sql).await.table(), @r"
    +---+----------------------+---+
    | g | total                | n |
    +---+----------------------+---+
    | 1 |                      | 0 |
    | 2 | 0                    | 1 |
    | 3 | -9223372036854775807 | 2 |
    +---+----------------------+---+
    ");
}

#[tokio::test]
async fn a_decimal_average_truncates_toward_zero_even_past_128_bits() {
    let pair = Pair::new();
    for (precision, value) in
        [(9, "(value % 2)"), (38, "CAST(repeat('9', 33) AS DECIMAL(33, 0)) - value")]
    {
        let sql = format!(
            "SELECT sign, avg(CAST(sign * ({value}) AS DECIMAL({precision}, 0)))
             FROM generate_series(1, 300001), (VALUES (CAST(1 AS TINYINT)), (-1)) s(sign) GROUP BY sign"
        );
        pair.check(&sql).await;
    }
}

#[tokio::test]
async fn in_a_dictionary_null_and_the_empty_string_are_groups_of_their_own() {
    let sql = "SELECT arrow_cast(nullif(text, 'a'), 'Dictionary(Int8, Utf8)') AS d, count(*) FROM t GROUP BY d";
    assert_eq!(pair().check(sql).await.rows(), crate::tables::STRINGS.len());
}

#[tokio::test]
async fn more_groups_than_a_dictionarys_keys_can_number_come_in_more_batches() {
    let pair = Pair::with_config(SessionConfig::new().with_target_partitions(1));
    let part = |first| {
        format!(
            "SELECT arrow_cast(concat('k', value), 'Dictionary(Int8, Utf8)') AS d FROM range({first}, {first} + 100)"
        )
    };
    let sql = format!("SELECT DISTINCT d FROM ({} UNION ALL {})", part(0), part(100));
    assert_eq!(Run::new(&pair.gpu, &sql).await.unwrap().rows(), 200);
}

#[tokio::test]
async fn variance_keeps_its_digits_far_from_zero() {
    let sql = "SELECT var_pop(1e15 + value % 4) AS far, stddev(0.1 + 0 * value) AS constant,
        var(CASE WHEN value = 9 THEN CAST('inf' AS DOUBLE) ELSE 1 END) AS infinite FROM range(20000)";
    let run = Run::new(&Pair::new().gpu, sql).await.unwrap();
    run.assert_on_gpu();
    insta::assert_snapshot!(run.table(), @r"
    +------+----------+----------+
    | far  | constant | infinite |
    +------+----------+----------+
    | 1.25 | 0.0      | NaN      |
    +------+----------+----------+
    ");
}

/// The strings that the states point to come from chunks that are long gone.
#[tokio::test]
async fn extremes_and_first_and_last_rows_outlive_their_chunks() {
    let pair = Pair::with_config(SessionConfig::new().with_target_partitions(1));
    for groups in [3, many_rows() / 3] {
        let sql = format!(
            "SELECT value % {groups}, min(name), max(name), first_value(name), last_value(name), last_value(value),
                    any_value(name), first_value(name) FILTER (WHERE value > 5000)
             FROM (SELECT value, nullif(concat('number ', value * 7919 % 10007), 'number 0') AS name FROM range({})) GROUP BY 1",
            many_rows()
        );
        pair.check(&sql).await;
    }
}

#[tokio::test]
async fn grouping_sets_and_distinct_arguments_resume_where_the_groups_ran_out() {
    let sql = "SELECT k, small, flag, grouping(k, flag), count(DISTINCT text), sum(DISTINCT i8), count(DISTINCT f64), avg(price)
        FROM t GROUP BY CUBE (k, small, flag)";
    assert!(pair().check(sql).await.rows() > 3000);
    let sql = "SELECT k, count(*), count(DISTINCT i8), count(DISTINCT u8) FROM t WHERE id < 0 GROUP BY GROUPING SETS ((), (k), ())";
    assert_eq!(pair().check(sql).await.rows(), 2);
}

#[tokio::test]
async fn a_limit_on_distinct_stops_the_input() {
    let sql = "SELECT DISTINCT value % 1000 FROM range(1000000000000) LIMIT 3";
    let run = Run::new(&Pair::new().gpu, sql).await.unwrap();
    assert!(run.rows() == 3 && metric(run.plan.as_ref(), "kernel_launches") > 0);
}

fn in_small_batches(partitions: usize) -> Pair {
    let config = SessionConfig::new().set_bool("datafusion.optimizer.join_reordering", false);
    Pair::with_config(config.with_target_partitions(partitions).with_batch_size(100))
}

/// DataFusion has its groups long before the row that fails.
#[tokio::test]
async fn a_limit_on_distinct_is_met_before_a_later_row_fails() {
    let joined = "(VALUES (0), (1)) v(k) JOIN range(10000) ON k = value % 2";
    for pair in [1, 3].map(in_small_batches) {
        for distinct in [
            "SELECT DISTINCT 100000 / (value - 3000) FROM range(10000)".into(),
            "SELECT DISTINCT value % 2 FROM range(10000) WHERE 10 / (value - 3000) < 99".into(),
            format!("SELECT DISTINCT 100000 / (value - 3000 + k) FROM {joined}"),
            format!(
                "SELECT DISTINCT k = 0, value > k FROM {joined} AND 10 / (value - 3000 + k) < 99"
            ),
        ] {
            let all = format!("SELECT count(*) FROM ({distinct} LIMIT 2)");
            assert!(pair.check(&all).await.table().contains("| 2 "), "{all}");
            let error = Run::new(&pair.gpu, &format!("{distinct} LIMIT 9999")).await.err();
            assert!(error.unwrap().to_string().contains("Divide by zero"), "{distinct}");
        }
    }
}

#[tokio::test]
async fn sorted_groups_under_a_limit_stream_from_the_cpu() {
    let pair = in_small_batches(1);
    let groups = "(SELECT value, sum(10 / (value - 3000)) AS s FROM range(10000) GROUP BY value)";
    let limited = [
        format!("SELECT s FROM {groups} LIMIT 2"),
        format!("SELECT s FROM {groups} ORDER BY value, s DESC LIMIT 2"),
        format!("SELECT DISTINCT s + value FROM {groups} LIMIT 2"),
        format!("SELECT s FROM (VALUES (0), (1)) v(k) JOIN {groups} ON k = value % 2 LIMIT 2"),
    ];
    for sql in &limited {
        let run = pair.compare(&format!("SELECT count(s) FROM ({sql}) AS q(s)"), None).await;
        assert!(run.has("AggregateExec") && run.has("GpuAggregateExec"), "{}", run.explained());
    }
    // A sort by something else reads every group.
    pair.check("SELECT sum(value / 2) AS s FROM range(999) GROUP BY value ORDER BY s LIMIT 2")
        .await;

    pair.gpu.sql("SET gpu.mode = 'require'").await.unwrap();
    let refusal = Run::new(&pair.gpu, &limited[0]).await.err().unwrap().to_string();
    assert!(refusal.contains("a limit above it may leave the rest unread"), "{refusal}");
    pair.check("SELECT value, count(*) FROM range(999) GROUP BY 1 ORDER BY 1 LIMIT 2").await;
}
