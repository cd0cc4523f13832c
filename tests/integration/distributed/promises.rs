//! Orders, constants and partitions that a query relies on hold across stages.

use std::fs;

use super::cluster::{Process, pair, tpch_files};
use super::{gpu_tasks, with_workers_metrics};
use crate::support::{Pair, Run, metric};

async fn set_up(pair: &Pair, sql: &str) {
    for ctx in [&pair.stock, &pair.gpu] {
        Run::new(ctx, sql).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_union_of_constants_comes_back_sorted() {
    let (workers, dir) = ([(); 2].map(|()| Process::with_gpu()), tpch_files().await);
    let pair = pair(workers.iter().map(|worker| worker.url.clone()), dir.path()).await;
    // One worker gets the first and the last, each of several chunks.
    let years = "(SELECT 2025 AS y, o_custkey % 20 AS k FROM orders
        UNION ALL SELECT 2023, s_nationkey FROM supplier
        UNION ALL SELECT 2024, o_orderkey % 20 FROM orders)";
    let joined = format!("{years} WHERE k IN (SELECT r_regionkey FROM region)");
    for splits_unions in [true, false] {
        let set = format!("SET distributed.children_isolator_unions = {splits_unions}");
        pair.gpu.sql(&set).await.unwrap();
        for sql in [
            format!("SELECT y FROM {joined} ORDER BY y"),
            format!("SELECT y FROM {joined} ORDER BY y DESC LIMIT 3"),
            format!("SELECT first_value(y ORDER BY y), last_value(y ORDER BY y) FROM {joined}"),
            format!("SELECT y, count(*) FROM {joined} GROUP BY y ORDER BY y"),
            format!("SELECT y, rank() OVER (ORDER BY y) FROM {joined} ORDER BY y"),
            format!("SELECT y FROM {years} WHERE k = 1 ORDER BY y"),
        ] {
            pair.compare(&sql, None).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn files_that_declare_their_partitions_are_not_routed_anew() {
    let (workers, dir) = ([(); 2].map(|()| Process::with_gpu()), tpch_files().await);
    let pair = pair(workers.iter().map(|worker| worker.url.clone()), dir.path()).await;
    for key in ["a", "b", "c", "d"] {
        let folder = dir.path().join(format!("h/k={key}"));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("0.csv"), "v\n1\n2\n3\n").unwrap();
    }
    set_up(&pair, "SET datafusion.execution.target_partitions = 4").await;
    set_up(&pair, "SET datafusion.optimizer.preserve_file_partitions = 1").await;
    let create = format!(
        "CREATE EXTERNAL TABLE h (v BIGINT, k VARCHAR) STORED AS CSV PARTITIONED BY (k)
         LOCATION '{}/h/' OPTIONS ('format.has_header' 'true')",
        dir.path().display()
    );
    set_up(&pair, &create).await;
    // The other branch takes the query to the workers.
    let sql = "SELECT k, approx_median(v) FROM (SELECT k, sum(v) v FROM h GROUP BY k
            UNION ALL SELECT k, v FROM h) GROUP BY k
        UNION ALL SELECT c_mktsegment, count(*) FROM customer GROUP BY 1";
    assert!(pair.compare(sql, Some(&[])).await.has("DistributedExec"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shuffles_partitions_are_restored_for_a_cpu_operator() {
    let (workers, dir) = ([(); 3].map(|()| Process::with_gpu()), tpch_files().await);
    let pair = pair(workers.iter().map(|worker| worker.url.clone()), dir.path()).await;
    pair.gpu.sql("SET gpu.mode = 'require'").await.unwrap();
    set_up(&pair, "SET datafusion.optimizer.hash_join_single_partition_threshold = 0").await;
    set_up(&pair, "SET datafusion.optimizer.hash_join_single_partition_threshold_rows = 0").await;
    let sql = "SELECT o_orderkey, rank() OVER (PARTITION BY o_custkey ORDER BY o_totalprice)
        FROM customer JOIN orders ON c_custkey = o_custkey";
    assert_eq!(gpu_tasks(&pair.compare(sql, Some(&[])).await).await, [3, 0]);
}

/// Each changes which orders or partitions DataFusion plans with, or where stages are cut.
const SETTINGS: [&str; 14] = [
    "datafusion.optimizer.prefer_existing_sort = true",
    "datafusion.optimizer.prefer_existing_union = true",
    "datafusion.optimizer.prefer_hash_join = false",
    "datafusion.optimizer.repartition_aggregations = false",
    "datafusion.optimizer.repartition_joins = false",
    "datafusion.optimizer.repartition_windows = false",
    "datafusion.optimizer.repartition_sorts = false",
    "datafusion.optimizer.repartition_file_scans = false",
    "datafusion.optimizer.enable_physical_uncorrelated_scalar_subquery = true",
    "datafusion.execution.split_file_groups_by_statistics = true",
    "datafusion.execution.target_partitions = 1",
    "distributed.broadcast_joins = false",
    "distributed.partial_reduce = true",
    "distributed.dynamic_task_count = true",
];

#[tokio::test(flavor = "multi_thread")]
async fn no_setting_loses_an_order() {
    let (workers, dir) = ([(); 2].map(|()| Process::with_gpu()), tpch_files().await);
    let urls = workers.each_ref().map(|worker| worker.url.clone());
    let folder = dir.path().join("sorted").display().to_string();
    let stock = pair([], dir.path()).await.stock;
    for part in 0..2 {
        let copy = format!(
            "COPY (SELECT c_custkey / 8 AS a, c_nationkey AS k FROM customer
                WHERE c_custkey % 2 = {part} AND c_custkey < 400 ORDER BY 1)
             TO '{folder}/{part}.parquet' OPTIONS (max_row_group_size 30)"
        );
        Run::new(&stock, &copy).await.unwrap();
    }
    let create = format!(
        "CREATE EXTERNAL TABLE s (a BIGINT, k BIGINT) STORED AS PARQUET WITH ORDER (a)
         LOCATION '{folder}/'"
    );
    let both = "(SELECT 2 AS y, a, k FROM s UNION ALL SELECT 1, a, k FROM s WHERE k > 2)";
    let queries = [
        "SELECT a FROM s JOIN region ON k = r_regionkey ORDER BY a",
        "SELECT a, count(*) FROM s GROUP BY a ORDER BY a LIMIT 20",
        "SELECT a FROM s WHERE k > (SELECT avg(r_regionkey) FROM region) ORDER BY a",
        "SELECT k, a, count(*) OVER (PARTITION BY k ORDER BY a) FROM s ORDER BY k, a",
        &format!("SELECT a FROM {both} JOIN region ON k = r_regionkey ORDER BY a"),
        &format!("SELECT y, a, count(*) FROM {both} GROUP BY y, a ORDER BY y, a"),
    ];
    let mut on_gpus = 0;
    for setting in SETTINGS {
        let pair = pair(urls.clone(), dir.path()).await;
        set_up(&pair, &create).await;
        pair.gpu.sql(&format!("SET {setting}")).await.unwrap();
        println!("{setting}");
        for sql in queries {
            let plan = with_workers_metrics(&pair.compare(sql, None).await).await;
            on_gpus += usize::from(metric(plan.as_ref(), "kernel_launches") > 0);
        }
    }
    assert!(on_gpus > 2 * SETTINGS.len(), "{on_gpus}");
}
