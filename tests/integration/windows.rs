//! Window functions, and the aggregates that a window computes.

use crate::promises::run_all;
use crate::random::Dice;
use crate::sorts::direction;
use crate::support::{Pair, Run, config, gpu, many_rows, metric};
use crate::tables::mixed;

async fn pair(rows: usize, partitions: usize) -> Pair {
    let pair = Pair::on(gpu(), config().with_target_partitions(partitions));
    pair.use_kernels("interpreted").await;
    pair.with_twin_tables(&mixed(2, rows, 9)).await
}

/// These give all peers one value, unless the frame is of rows.
const OF_PEERS: [&str; 19] = [
    "rank()",
    "dense_rank()",
    "percent_rank()",
    "cume_dist()",
    "count(*)",
    "count(text)",
    "sum(i64)",
    "sum(u64)",
    "sum(price)",
    "sum(plain)",
    "sum(100 / small)",
    "avg(price)",
    "avg(small)",
    "min(f64)",
    "max(text)",
    "min(viewed)",
    "max(i8)",
    "min(huge)",
    "max(gcd(k, 6))",
];

const OF_ROWS: [&str; 17] = [
    "row_number()",
    "ntile(3)",
    "ntile(1000)",
    "lag(text)",
    "lag(k, 2, -5)",
    "lag(price, -1)",
    "lag(f64, 0)",
    "lead(viewed, 3, 'none')",
    "lead(flag, 9999999999)",
    "first_value(text)",
    "last_value(day)",
    "first_value(k) IGNORE NULLS",
    "last_value(text) IGNORE NULLS",
    "nth_value(i16, 2)",
    "nth_value(large, -2)",
    "nth_value(id, 0)",
    "first_value(1)",
];

fn frame(dice: &mut Dice, units: &str, unit: &str) -> String {
    let bounds = [
        "UNBOUNDED PRECEDING",
        "<3> PRECEDING",
        "<1> PRECEDING",
        "CURRENT ROW",
        "<0> FOLLOWING",
        "<2> FOLLOWING",
        "UNBOUNDED FOLLOWING",
    ];
    let start = dice.below(6);
    let end = start.max(1) + dice.below(7 - start.max(1));
    let frame = format!("{units} BETWEEN {} AND {}", bounds[start], bounds[end]);
    let (before, after) = unit.split_once('#').unwrap();
    frame.replace('<', before).replace('>', after)
}

fn over(dice: &mut Dice) -> (String, bool) {
    let partitions =
        dice.pick(&["", "PARTITION BY k", "PARTITION BY flag, text", "PARTITION BY f32"]);
    let any = dice.pick(&["small", "text", "f64", "huge", "k", "u8, day"]);
    let (key, unit) =
        dice.pick(&[("small", "#"), ("i8", "#"), ("i64", "#"), ("day", "INTERVAL '#' DAY")]);
    let way = direction(dice);
    let (order, is_total) = match dice.below(6) {
        0 => (format!("ORDER BY {any} {way}"), false),
        1 => (format!("ORDER BY {any} {way} {}", frame(dice, "GROUPS", "#")), false),
        2 => (format!("ORDER BY {key} {way} {}", frame(dice, "RANGE", unit)), false),
        3 => (format!("ORDER BY {any} {way}, id {}", direction(dice)), true),
        4 => (format!("ORDER BY {any} {way}, id {}", frame(dice, "ROWS", "#")), true),
        _ if partitions.is_empty() => (format!("ORDER BY id {way}"), true),
        _ => (String::new(), false),
    };
    (format!("OVER ({partitions} {order})"), is_total)
}

fn query(dice: &mut Dice) -> String {
    let mut calls = Vec::new();
    for _ in 0..=dice.below(2) {
        let (over, is_total) = over(dice);
        for _ in 0..=dice.below(4) {
            let call =
                if is_total && dice.one_in(2) { dice.pick(&OF_ROWS) } else { dice.pick(&OF_PEERS) };
            calls.push(format!("{call} {over} AS w{}", calls.len()));
        }
    }
    let (table, filter) =
        (dice.pick(&["cached", "host"]), dice.pick(&["", "", "WHERE id % 3 > 0", "WHERE id < 1"]));
    format!("SELECT id, {} FROM {table} {filter}", calls.join(", "))
}

#[tokio::test]
async fn random_functions_over_random_frames() {
    for (rows, partitions, kernels, cases) in [
        (20, 1, "interpreted", 0..60),
        (150, 3, "interpreted", 60..160),
        (150, 2, "compiled", 160..164),
    ] {
        let pair = pair(rows, partitions).await;
        pair.use_kernels(kernels).await;
        for case in cases {
            pair.check(&query(&mut Dice(case))).await;
        }
    }
}

#[tokio::test]
async fn many_rows_and_only_the_result_leaves_the_device() {
    let pair = pair(many_rows() / 2, 2).await;
    let over = "OVER (PARTITION BY k ORDER BY small, id)";
    let inner =
        format!("SELECT rank() {over} AS r, sum(id) {over} AS s, lag(id) {over} AS l FROM cached");
    let run = pair.check(&format!("SELECT sum(r * s + l) FROM ({inner})")).await;
    assert_eq!(metric(run.plan.as_ref(), "bytes_downloaded"), 16, "{}", run.explained());
}

/// DataFusion runs the second in the first one's order, with its function and its frame turned around.
#[tokio::test]
async fn a_reversed_window() {
    let pair = pair(60, 1).await;
    for call in ["lag(k, 2)", "lead(k)", "first_value(k)", "nth_value(k, 2)", "sum(k)"] {
        let frame = "ROWS BETWEEN 3 PRECEDING AND 1 FOLLOWING";
        let both = format!(
            "{call} OVER (ORDER BY id {frame}) AS a, {call} OVER (ORDER BY id DESC {frame}) AS b"
        );
        pair.check(&format!("SELECT id, {both} FROM host")).await;
    }
}

/// DataFusion drops these sorts, since its window gives that order.
#[tokio::test]
async fn an_order_that_is_relied_on() {
    for (partitions, sorts) in [(1, true), (3, true), (1, false), (3, false)] {
        let pair = pair(150, partitions).await;
        run_all(&pair.gpu, &format!("SET gpu.sorts = {sorts}")).await;
        for sql in [
            "SELECT k, id, row_number() OVER (PARTITION BY k ORDER BY id) FROM # ORDER BY k, id",
            "SELECT id, row_number() OVER (ORDER BY text, id) AS n FROM # ORDER BY n",
            "SELECT id, rank() OVER (ORDER BY small) FROM # ORDER BY small, id DESC",
            "SELECT id, count(*) OVER () FROM # ORDER BY k, id",
            "SELECT id FROM (SELECT id, k, rank() OVER (ORDER BY k, id) AS r FROM #) WHERE r % 2 = 0 ORDER BY k, id",
            "SELECT id, sum(k) OVER (ORDER BY id) FROM # ORDER BY id LIMIT 9",
        ] {
            for table in ["cached", "host"] {
                pair.compare(&sql.replace('#', table), None).await.assert_on_gpu();
            }
        }
    }
}

#[tokio::test]
async fn among_joins_and_aggregates() {
    let pair = pair(300, 2).await;
    let ranked =
        "(SELECT id, k, text, rank() OVER (PARTITION BY k ORDER BY small) AS r FROM cached)";
    for sql in [
        "SELECT k, flag, sum(price) / sum(sum(price)) OVER (PARTITION BY k) FROM cached GROUP BY k, flag",
        "SELECT k, rank() OVER (ORDER BY count(*)) FROM host GROUP BY ROLLUP (k)",
        "SELECT * FROM # WHERE r <= 2",
        "SELECT a.r, a.text FROM # a JOIN cached b ON a.id = b.id WHERE b.small = 5",
        "SELECT a.id, b.r, b.text FROM host a LEFT JOIN # b ON a.k = b.id",
        "SELECT text, max(r) FROM # GROUP BY text",
        "SELECT a.id, bit_or(b.u8) OVER (ORDER BY b.k) FROM cached a LEFT JOIN cached b ON a.k = b.id",
    ] {
        pair.check(&sql.replace('#', ranked)).await;
    }
}

#[tokio::test]
async fn what_stays_on_the_cpu_is_no_error_in_require_mode() {
    let pair = pair(60, 1).await;
    run_all(&pair.gpu, "SET gpu.mode = 'require'").await;
    for call in [
        "row_number() OVER ()",
        "sum(k) FILTER (WHERE flag) OVER (ORDER BY id)",
        "count(DISTINCT k) OVER (ORDER BY id)",
        "var(plain) OVER (PARTITION BY k)",
        "lag(k) IGNORE NULLS OVER (ORDER BY id)",
        "sum(k) OVER (ORDER BY plain RANGE 1 PRECEDING)",
        "sum(k) OVER (ORDER BY day RANGE INTERVAL '1' MONTH PRECEDING)",
    ] {
        let run = pair.compare(&format!("SELECT id, {call} FROM host"), Some(&[])).await;
        assert!(!run.has("GpuWindowExec"), "{call}");
    }
}

/// Each partition's sort then keeps its first rows, which is right only for the partitions as they are.
#[tokio::test]
async fn a_limit_that_is_pushed_below_a_window_keeps_it_on_the_cpu() {
    let pair = pair(150, 3).await;
    let window = "row_number() OVER (PARTITION BY a.k ORDER BY a.id ROWS UNBOUNDED PRECEDING)";
    let run =
        Run::new(&pair.gpu, &format!("SELECT {window} FROM host a JOIN host b USING (id) LIMIT 9"))
            .await;
    let run = run.unwrap();
    assert!(run.has("SortExec: TopK") && run.has("BoundedWindowAggExec"), "{}", run.explained());
}

#[tokio::test]
async fn what_the_cpu_streams_is_not_stored_unless_its_size_is_known() {
    let pair = pair(1, 1).await;
    for sql in [
        "SELECT max(s) FROM (SELECT sum(value) OVER (ORDER BY value) AS s FROM range(99))",
        "SELECT last_value(value ORDER BY value % 7, value) FROM range(99)",
    ] {
        let run = pair.compare(sql, None).await;
        assert!(run.has("BoundedWindowAggExec") || run.has("AggregateExec"), "{}", run.explained());
    }
}

#[tokio::test]
async fn a_sorted_aggregate_changes_no_other_and_keeps_its_filter() {
    let pair = pair(150, 1).await;
    pair.compare("SELECT first_value(id), median(small) FROM host", None).await;
    pair.check("SELECT first_value(id ORDER BY 100 / k, id) FILTER (WHERE k <> 0) FROM host").await;
}

#[tokio::test]
async fn percentiles_and_ordered_picks() {
    let calls = [
        "median(k)",
        // DataFusion's depends on the rows' order if the lower half has a NaN.
        "median(CASE WHEN f64 < 1e301 AND f64 > -1e301 THEN f64 END)",
        "median(CAST(plain AS REAL))",
        "median(price)",
        "median(huge * 8)",
        "median(100 / small)",
        "percentile_cont(plain, 0.3)",
        "percentile_cont(f32, 0.5)",
        "percentile_cont(0.9) WITHIN GROUP (ORDER BY small DESC)",
        "first_value(text ORDER BY small DESC, id)",
        "last_value(huge ORDER BY text, id DESC)",
        "first_value(flag ORDER BY f64, id) IGNORE NULLS",
        "last_value(k ORDER BY id) IGNORE NULLS",
        "count(DISTINCT small)",
        "sum(k)",
    ];
    for (rows, kernels, cases) in
        [(25, "interpreted", 0..45), (200, "interpreted", 45..90), (200, "compiled", 90..92)]
    {
        let pair = pair(rows, 2).await;
        pair.use_kernels(kernels).await;
        for case in cases {
            let dice = &mut Dice(case);
            let own = [calls[case as usize % calls.len()], dice.pick(&calls)].map(|call| {
                let filter = if call.ends_with(')') {
                    dice.pick(&["", "", "FILTER (WHERE flag)"])
                } else {
                    ""
                };
                format!("{call} {filter}")
            });
            let groups =
                dice.pick(&["", "GROUP BY k", "GROUP BY f64, text", "GROUP BY CUBE (flag, i8)"]);
            let (table, filter) =
                (dice.pick(&["cached", "host"]), dice.pick(&["", "", "WHERE id < 0"]));
            pair.check(&format!(
                "SELECT {} AS a, {} AS b FROM {table} {filter} {groups}",
                own[0], own[1]
            ))
            .await;
        }
    }
}
