//! CPU operators that rely on an order or a partitioning, above GPU operators, under the settings
//! that change what DataFusion promises them.

use datafusion::prelude::{SessionConfig, SessionContext};

use super::{Dice, Memory, Outcome, check_cases};
use crate::promises::{hive_table, run_all};
use crate::support::{Pair, Run, gpu};

/// Each has the columns `y`, `k` and `v`.
const SOURCES: [&str; 8] = [
    "SELECT 2 AS y, k, v FROM a UNION ALL SELECT 1, k, v FROM b",
    "SELECT 1 AS y, k, v FROM a UNION ALL SELECT 3, k, v FROM h UNION ALL SELECT 2, k, v FROM b",
    "SELECT (SELECT max(v) FROM d) AS y, k, v FROM a",
    "SELECT n AS y, k, v FROM (SELECT count(*) AS n FROM d), b",
    "SELECT k AS y, k, v FROM h",
    "SELECT v % 2 AS y, k, v FROM h",
    "SELECT value AS y, value % 4 AS k, value AS v FROM range(300)",
    "SELECT k % 2 AS y, k, v FROM a",
];

/// Work for the GPU on `#`, with the same columns.
const MIDDLES: [&str; 8] = [
    "SELECT * FROM # s WHERE s.k IN (SELECT d.k FROM d)",
    "SELECT y, s.k, s.v FROM d JOIN # s ON d.k = s.k",
    "SELECT y, s.k, s.v FROM d RIGHT JOIN # s ON d.k = s.k WHERE s.v <> 5",
    "SELECT y, s.k, s.v + h.v AS v FROM # s JOIN h ON s.k = h.k",
    "SELECT y, k, sum(v) AS v FROM # GROUP BY y, k",
    "SELECT min(y) AS y, k, sum(v) AS v FROM # GROUP BY k",
    "SELECT y, y AS k, max(v) AS v FROM # GROUP BY y",
    "SELECT DISTINCT y, k, v FROM #",
];

/// Each gives its rows in just one order.
const PARENTS: [&str; 16] = [
    "SELECT first_value(y ORDER BY y), last_value(y ORDER BY y) FROM #",
    "SELECT first_value(y ORDER BY y DESC), array_agg(v ORDER BY v) FROM #",
    "SELECT k, last_value(v ORDER BY y, v) FROM # GROUP BY k ORDER BY 1, 2",
    "SELECT y, median(v) FROM # GROUP BY y ORDER BY 1, 2",
    "SELECT y, k, array_agg(v ORDER BY v) FROM # GROUP BY y, k ORDER BY 1, 2",
    "SELECT k, array_agg(v ORDER BY v) FROM (SELECT k, v FROM # UNION ALL SELECT k, v FROM h) GROUP BY k ORDER BY 1",
    "SELECT k, array_agg(v ORDER BY v) FROM (SELECT k, v FROM # UNION ALL SELECT k, median(v) FROM b GROUP BY k) GROUP BY k ORDER BY 1",
    "SELECT y FROM # ORDER BY y",
    "SELECT y FROM # ORDER BY y DESC LIMIT 3",
    "SELECT y, v FROM # ORDER BY y DESC, v LIMIT 40",
    "SELECT y, rank() OVER (ORDER BY y) FROM # ORDER BY 1, 2",
    "SELECT k, v, sum(v) OVER (PARTITION BY k ORDER BY y, v) FROM # ORDER BY 1, 2, 3",
    "SELECT y, count(*) OVER (PARTITION BY y) FROM # ORDER BY 1, 2",
    "SELECT k, v FROM (SELECT k, v, row_number() OVER (PARTITION BY k ORDER BY v) AS n FROM #) WHERE n < 3 ORDER BY 1, 2",
    "SELECT DISTINCT ON (k) k, y FROM # ORDER BY k, y DESC",
    "SELECT t.k, t.v, m FROM # t JOIN (SELECT k, cardinality(array_agg(v)) AS m FROM h GROUP BY k) u ON t.k = u.k ORDER BY 1, 2, 3",
];

/// With the value that is not the default.
const SETTINGS: [(&str, &str); 18] = [
    ("optimizer.prefer_existing_sort", "true"),
    ("optimizer.prefer_existing_union", "true"),
    ("optimizer.prefer_hash_join", "false"),
    ("optimizer.repartition_joins", "false"),
    ("optimizer.repartition_aggregations", "false"),
    ("optimizer.repartition_windows", "false"),
    ("optimizer.repartition_sorts", "false"),
    ("optimizer.repartition_file_scans", "false"),
    ("optimizer.enable_round_robin_repartition", "false"),
    ("optimizer.enable_window_topn", "true"),
    ("optimizer.enable_topk_repartition", "false"),
    ("optimizer.enable_sort_pushdown", "false"),
    ("optimizer.enable_dynamic_filter_pushdown", "false"),
    ("optimizer.subset_repartition_threshold", "1"),
    ("optimizer.hash_join_single_partition_threshold", "0"),
    ("execution.split_file_groups_by_statistics", "true"),
    ("execution.hash_join_buffering_capacity", "4096"),
    ("execution.batch_size", "16"),
];

const TABLES: &str = "CREATE TABLE d AS SELECT value AS k, value AS v FROM range(3);
    CREATE TABLE a AS SELECT value % 5 AS k, value AS v FROM range(400);
    CREATE TABLE b AS SELECT value % 4 AS k, -value AS v FROM range(90)";

async fn check_case(memory: Memory, number: u64) -> Outcome {
    let dice = &mut Dice(number << 32);
    let nest = |outer: &str, inner: &str| outer.replace('#', &format!("({inner})"));
    let sql = nest(dice.pick(&PARENTS), &nest(dice.pick(&MIDDLES), dice.pick(&SOURCES)));
    let mut config = SessionConfig::new()
        .with_target_partitions(dice.pick(&[1, 2, 4, 4, 16]))
        .set_usize("datafusion.optimizer.preserve_file_partitions", dice.below(2));
    let settings = Vec::from_iter(SETTINGS.into_iter().filter(|_| dice.one_in(5)));
    for (name, value) in &settings {
        config = config.set_str(&format!("datafusion.{name}"), value);
    }
    let pair = Pair::on(memory.gpu(), config);
    let serial = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    let (_folder, hive) = hive_table();
    for ctx in [&pair.stock, &pair.gpu, &serial] {
        run_all(ctx, &format!("{TABLES}; {hive}")).await;
    }
    if dice.one_in(8) {
        let kept_on_cpu = dice.pick(&["joins", "aggregates"]);
        run_all(&pair.gpu, &format!("SET gpu.{kept_on_cpu} = false")).await;
    }

    // Some of these settings make stock DataFusion wrong, and there is then nothing to keep.
    let expected = Run::new(&serial, &sql).await.unwrap().answer(None);
    Run::new(&pair.stock, &sql).await.ok()?.answer(None).check(&expected).ok()?;
    let context = format!("case {number}: {sql}\n{settings:?}");
    let run = Run::new(&pair.gpu, &sql).await.unwrap_or_else(|error| panic!("{context}\n{error}"));
    if let Err(difference) = run.answer(None).check(&expected) {
        panic!("{context}\n{difference}\n{}", run.explained());
    }
    run.has("Gpu").then_some(0)
}

#[tokio::test(flavor = "multi_thread")]
async fn cpu_parents_agree_with_stock() {
    check_cases(Memory::Ample(gpu()), 0..120, check_case).await;
}
