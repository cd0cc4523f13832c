//! Joins that DataFusion does not hash.

use crate::promises::run_all;
use crate::support::{Pair, Run, config, crowd, tiny_gpu};
use crate::tables::mixed;

const QUERIES: [&str; 13] = [
    "SELECT a.id, b.text FROM @ a, # b",
    "SELECT sum(b.k) FROM @ a, # b",
    "SELECT a.id, b.id FROM @ a JOIN # b ON a.k < b.small AND a.text > b.text",
    "SELECT a.id, b.id FROM @ a LEFT JOIN # b ON a.k BETWEEN b.id AND b.id + 2",
    "SELECT a.text, b.id FROM @ a RIGHT JOIN # b ON a.k > b.id + 3",
    "SELECT a.id, b.id FROM @ a FULL JOIN # b ON a.k + b.k = 9 OR a.small = b.id",
    "SELECT id FROM @ a WHERE EXISTS (SELECT 1 FROM # b WHERE b.k > a.id)",
    "SELECT id FROM @ a WHERE NOT EXISTS (SELECT 1 FROM # b WHERE b.k > a.id)",
    "SELECT id FROM @ a WHERE flag OR EXISTS (SELECT 1 FROM # b WHERE b.k > a.id)",
    "SELECT a.id, b.id FROM @ a LEFT JOIN (SELECT id FROM # WHERE id < 0) b ON a.k < b.id",
    "SELECT a.id, most FROM @ a, (SELECT max(text) AS most, avg(k) AS mean FROM #) WHERE k > mean",
    "SELECT * FROM (SELECT count(k) AS a FROM @), (SELECT min(text) AS b FROM # WHERE id < 0)",
    "SELECT b.k, count(*) FROM @ a JOIN @ c ON a.k = c.id JOIN # b ON c.k < b.k GROUP BY b.k",
];

async fn check(pair: &Pair, query: &str, [a, b]: [&str; 2]) -> Run {
    let run = pair.check(&query.replace('@', a).replace('#', b)).await;
    assert!(!run.has("NestedLoopJoinExec") && !run.has("CrossJoinExec"), "{}", run.explained());
    run
}

#[tokio::test]
async fn each_type_of_join() {
    let pair = Pair::new().with_twin_tables(&mixed(1, 40, 9)).await;
    pair.register("long", vec![vec![mixed(2, 300, 30)]]);
    assert!(check(&pair, QUERIES[5], ["cached", "long"]).await.has("GpuNestedLoopJoinExec"));
    pair.use_kernels("interpreted").await;
    for tables in [["cached", "cached"], ["host", "long"], ["long", "cached"]] {
        for query in QUERIES {
            check(&pair, query, tables).await;
        }
    }
}

#[tokio::test]
async fn the_stored_side_may_spill() {
    let gpu = tiny_gpu();
    let pair = Pair::on(gpu.clone(), config());
    pair.use_kernels("interpreted").await;
    pair.register("t", vec![vec![mixed(2, 150, 30)]]);
    let (_crowd, mut spilled) = (crowd(&gpu), 0);
    for query in &QUERIES[2..9] {
        spilled += check(&pair, query, ["t", "t"]).await.parts_spilled();
    }
    assert!(spilled > 0);
}

#[tokio::test]
async fn a_limit_ends_a_vast_product() {
    let pair = Pair::new();
    pair.use_kernels("interpreted").await;
    let sql = "SELECT 1 FROM range(20000) a, range(1000000000000) b LIMIT 3";
    assert!(check(&pair, sql, ["", ""]).await.has("GpuNestedLoopJoinExec"));
}

#[tokio::test]
async fn a_sort_merge_join_runs_as_a_hash_join() {
    let config =
        config().with_target_partitions(3).set_bool("datafusion.optimizer.prefer_hash_join", false);
    let pair = Pair::with_config(config).with_twin_tables(&mixed(1, 200, 30)).await;
    pair.use_kernels("interpreted").await;
    run_all(&pair.gpu, "SET gpu.sorts = false").await;
    for kind in ["INNER", "LEFT", "RIGHT", "FULL", "LEFT SEMI", "LEFT ANTI"] {
        let sql = format!(
            "SELECT a.k, a.id FROM host a {kind} JOIN cached b ON a.k = b.k AND a.id < b.id ORDER BY a.k"
        );
        assert!(Run::new(&pair.stock, &sql).await.unwrap().has("SortMergeJoinExec"));
        let run = pair.compare(&sql, Some(&[0])).await;
        assert!(run.has("GpuHashJoinExec"), "{}", run.explained());
    }
}
