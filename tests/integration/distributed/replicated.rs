//! A join whose build side each worker scans for itself.

use super::cluster::{Process, pair, tpch_files};
use super::gpu_tasks;
use crate::promises::run_all;
use crate::support::Run;

fn moves_rows(run: &Run) -> bool {
    ["NetworkShuffleExec", "NetworkBroadcastExec"].iter().any(|name| run.explained().contains(name))
}

#[tokio::test(flavor = "multi_thread")]
async fn no_row_crosses_the_network_if_a_side_that_gives_no_rows_of_its_own_is_a_scan() {
    let (workers, dir) = ([(); 3].map(|()| Process::with_gpu()), tpch_files().await);
    let pair = pair(workers.iter().map(|worker| worker.url.clone()), dir.path()).await;
    let orders = "(SELECT o_custkey, o_orderkey FROM orders WHERE o_orderstatus = 'P')";
    let of_customer = "(SELECT 1 FROM orders WHERE o_custkey = c_custkey AND o_orderstatus = 'P')";
    let mut queries =
        Vec::from_iter(["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"].map(|join| {
            let from = format!("customer {join} {orders} ON c_custkey = o_custkey");
            (
                format!("SELECT count(*), sum(c_custkey), sum(o_orderkey) FROM {from}"),
                join == "FULL JOIN",
            )
        }));
    for test in ["EXISTS", "NOT EXISTS", "c_acctbal < 0 OR EXISTS"] {
        let sql = format!("SELECT sum(c_custkey) FROM customer WHERE {test} {of_customer}");
        queries.push((sql, false));
    }
    for (sql, must_move) in &queries {
        let run = pair.compare(sql, None).await;
        assert_eq!(moves_rows(&run), *must_move, "{sql}\n{}", run.explained());
        assert_eq!(gpu_tasks(&run).await, [3, 3], "{sql}");
    }
    run_all(&pair.gpu, "SET datafusion.optimizer.hash_join_single_partition_threshold = 0").await;
    assert!(moves_rows(&pair.compare(&queries[0].0, None).await));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_side_whose_rows_could_differ_between_workers_is_scanned_once() {
    let (workers, dir) = ([(); 2].map(|()| Process::with_gpu()), tpch_files().await);
    let pair = pair(workers.iter().map(|worker| worker.url.clone()), dir.path()).await;
    for side in ["WHERE random() < 0.5", "LIMIT 10"] {
        let from = format!(
            "customer LEFT JOIN (SELECT * FROM nation {side}) ON c_nationkey = n_nationkey"
        );
        let sql = format!("SELECT count(n_name) FROM {from}");
        assert!(moves_rows(&Run::new(&pair.gpu, &sql).await.unwrap()), "{side}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_is_shuffled_where_replicating_would_not_keep_it_small_and_on_the_workers() {
    let (workers, dir) = ([(); 2].map(|()| Process::without_gpu()), tpch_files().await);
    let long = dir.path().join("long.parquet").display().to_string();
    let plain =
        "customer LEFT JOIN (SELECT * FROM orders WHERE o_orderkey > 7) ON c_custkey = o_custkey";
    let not_in = "(SELECT * FROM customer WHERE c_custkey NOT IN
        (SELECT nullif(s_suppkey, 0) FROM supplier)) LEFT JOIN orders ON c_custkey = o_custkey";
    let create_long = format!(
        "COPY (SELECT value AS o_custkey, repeat(md5(value::TEXT), 40) AS o_orderkey FROM range(1000))
            TO '{long}' OPTIONS (compression 'uncompressed');
        CREATE EXTERNAL TABLE long STORED AS PARQUET LOCATION '{long}'"
    );
    let with_pushdown = format!(
        "DROP TABLE orders; CREATE EXTERNAL TABLE orders STORED AS PARQUET
        LOCATION '{}/orders.parquet' OPTIONS (pushdown_filters true)",
        dir.path().display()
    );
    for (set_up, from, is_shuffled) in [
        ("SET gpu.joins = true", plain, false),
        ("SET gpu.joins = true", not_in, true),
        ("SET distributed.broadcast_joins = false", plain, true),
        (&with_pushdown, plain, true),
        (&create_long, "customer LEFT JOIN long ON c_custkey = o_custkey", true),
    ] {
        let ctx = pair(workers.iter().map(|worker| worker.url.clone()), dir.path()).await.gpu;
        run_all(&ctx, set_up).await;
        let sql = format!("SELECT sum(c_custkey), max(o_orderkey) FROM {from}");
        let plan = Run::new(&ctx, &sql).await.unwrap().explained();
        assert_eq!(plan.contains("mode=Partitioned"), is_shuffled, "{set_up}\n{plan}");
    }
}
