//! Queries over several workers give the answers of one stock process.

mod access;
pub mod cluster;
mod failures;
mod losses;
mod promises;
mod replicated;

use std::fs;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType::Int64;
use datafusion::logical_expr::{Volatility, create_udf};
use datafusion::physical_plan::ExecutionPlan;
use datafusion_cuda::plan_with_cpu_reasons;
use datafusion_distributed::{DistributedMetricsFormat, rewrite_distributed_plan_with_metrics};

use crate::command::dfcuda;
use crate::support::{Pair, Run, metric};
use crate::tpch;
use cluster::{Process, pair, tpch_files};

async fn with_workers_metrics(run: &Run) -> Arc<dyn ExecutionPlan> {
    let (plan, format) = (Arc::clone(&run.plan), DistributedMetricsFormat::Aggregated);
    rewrite_distributed_plan_with_metrics(plan, format).await.unwrap()
}

/// The most tasks of a stage that ran a join on a GPU, and the same for an aggregate. Each task of
/// a stage goes to another worker.
async fn gpu_tasks(run: &Run) -> [usize; 2] {
    fn most(plan: &dyn ExecutionPlan, name: &str) -> usize {
        let own = plan.metrics().and_then(|set| set.sum_by_name("gpu_tasks"));
        let own = own.filter(|_| plan.name() == name).map_or(0, |tasks| tasks.as_usize());
        plan.children().iter().map(|child| most(child.as_ref(), name)).fold(own, usize::max)
    }
    let plan = with_workers_metrics(run).await;
    let tasks = ["HashJoinExec", "AggregateExec"].map(|name| most(plan.as_ref(), name));
    assert_eq!(metric(plan.as_ref(), "kernel_launches") > 0, tasks != [0, 0]);
    tasks
}

async fn check_query(pair: &Pair, number: u8) -> [usize; 2] {
    let run = pair.compare(tpch::query(number), tpch::sorted_by(number)).await;
    assert!(run.rows() > 0, "Q{number} is empty");
    gpu_tasks(&run).await
}

#[tokio::test(flavor = "multi_thread")]
async fn all_22_queries_on_three_workers() {
    let (workers, dir) = ([(); 3].map(|()| Process::with_gpu()), tpch_files().await);
    let pair = pair(workers.iter().map(|worker| worker.url.clone()), dir.path()).await;
    pair.gpu.sql("SET gpu.mode = 'require'").await.unwrap();
    for number in 1..=22 {
        let joins = if [1, 6].contains(&number) { 0 } else { 3 };
        assert_eq!(check_query(&pair, number).await, [joins, 3], "Q{number}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_with_and_without_a_gpu_share_a_query() {
    let workers = [Process::with_gpu(), Process::without_gpu(), Process::with_gpu()];
    let dir = tpch_files().await;
    let pair = pair(workers.iter().map(|worker| worker.url.clone()), dir.path()).await;
    for number in [3, 13, 16, 17, 18, 22] {
        assert_eq!(check_query(&pair, number).await, [2, 2], "Q{number}");
    }
    let zeros =
        "SELECT CAST(l_discount - 0.05 AS DOUBLE) * (l_linenumber % 2), count(*), stddev(l_tax)
        FROM lineitem GROUP BY 1";
    assert_eq!(gpu_tasks(&pair.compare(zeros, Some(&[])).await).await, [0, 2]);

    // A CPU operator then relies on the partitions that a GPU operator's rows are in.
    pair.gpu.sql("SET gpu.joins = false").await.unwrap();
    assert_eq!(check_query(&pair, 17).await, [0, 2]);
    pair.gpu.sql("SET gpu.mode = 'off'").await.unwrap();
    assert_eq!(check_query(&pair, 3).await, [0, 0]);

    pair.gpu.sql("SET gpu.mode = 'require'").await.unwrap();
    let error = Run::new(&pair.gpu, tpch::query(1)).await.err().unwrap().to_string();
    assert!(error.contains(workers[1].url.as_str()) && error.contains("no GPU"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn no_operator_that_needs_all_rows_runs_in_several_tasks() {
    let (workers, dir) = ([(); 3].map(|()| Process::with_gpu()), tpch_files().await);
    let pair = pair(workers.iter().map(|worker| worker.url.clone()), dir.path()).await;
    let queries = [
        "SELECT count(*) FROM customer WHERE c_custkey > (SELECT avg(s_suppkey) FROM supplier)",
        "SELECT sum(c_custkey) FROM customer UNION ALL SELECT sum(s_suppkey) FROM supplier",
        "SELECT count(*) FROM (SELECT 1 FROM customer JOIN supplier ON c_nationkey = s_nationkey LIMIT 13)",
        "SELECT c_custkey FROM customer WHERE c_acctbal < 0
            OR EXISTS (SELECT 1 FROM supplier WHERE s_suppkey = c_custkey)",
        "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL
            SELECT n + 1 FROM r JOIN customer ON n = c_custkey WHERE n < 5) SELECT * FROM r",
    ];
    for setting in [
        "datafusion.optimizer.hash_join_single_partition_threshold = 0",
        "datafusion.optimizer.repartition_file_scans = false",
        "distributed.file_scan_config_bytes_per_partition = 1",
    ] {
        pair.gpu.sql(&format!("SET {setting}")).await.unwrap();
        for sql in queries {
            pair.compare(sql, Some(&[])).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_cannot_be_distributed_is_refused_with_its_cause() {
    let (workers, dir) = ([(); 2].map(|()| Process::without_gpu()), tpch_files().await);
    let ctx = pair(workers.iter().map(|worker| worker.url.clone()), dir.path()).await.gpu;
    ctx.sql("SET distributed.partial_reduce = true").await.unwrap();
    ctx.register_udf(create_udf(
        "own",
        vec![Int64],
        Int64,
        Volatility::Immutable,
        Arc::new(|x| Ok(x[0].clone())),
    ));
    for (sql, cause) in [
        ("SELECT count(*) FROM orders GROUP BY CUBE (o_custkey, o_orderstatus)", "partial_reduce"),
        ("SELECT own(o_custkey), count(*) FROM orders GROUP BY 1", "own"),
    ] {
        let error = Run::new(&ctx, sql).await.err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn require_binds_the_coordinator() {
    let (workers, dir) = ([(); 2].map(|()| Process::with_gpu()), tpch_files().await);
    let ctx = pair(workers.iter().map(|worker| worker.url.clone()), dir.path()).await.gpu;
    for (sql, operator, cause) in [
        ("SELECT sum(column1) FROM (VALUES (1), (2))", "AggregateExec", "reads no files"),
        ("SELECT * FROM (VALUES (1)) a, (VALUES (1), (2)) b", "CrossJoinExec", "reads no files"),
        ("SELECT max(file_row_index()) FROM customer", "AggregateExec", "workers"),
        (
            "SELECT * FROM (SELECT c_custkey FROM customer ORDER BY c_name LIMIT 2) a
            JOIN (SELECT s_suppkey FROM supplier ORDER BY s_name LIMIT 2) b ON c_custkey = s_suppkey",
            "HashJoinExec",
            "one task",
        ),
    ] {
        ctx.sql("SET gpu.mode = 'always'").await.unwrap();
        let (_, reasons) = plan_with_cpu_reasons(ctx.sql(sql).await.unwrap()).await.unwrap();
        let first = reasons[0].to_string();
        assert!(first.starts_with(operator) && first.contains(cause), "{first}");

        ctx.sql("SET gpu.mode = 'require'").await.unwrap();
        let error = Run::new(&ctx, sql).await.err().expect(sql).to_string();
        let explained = Run::new(&ctx, &format!("EXPLAIN {sql}")).await.unwrap().table();
        let refusal = format!("{operator} stays on the CPU");
        for text in [error, explained] {
            assert!(text.contains(&refusal) && text.contains(cause), "{text}");
        }
    }
    let unequal = "SELECT r_name FROM region JOIN customer ON r_regionkey > c_custkey";
    ctx.sql("SET gpu.joins = false").await.unwrap();
    let error = Run::new(&ctx, unequal).await.err().unwrap().to_string();
    assert!(error.contains("NestedLoopJoinExec stays on the CPU"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_use_the_coordinators_time_zone() {
    let (workers, dir) = ([(); 2].map(|()| Process::with_gpu()), tpch_files().await);
    let pair = pair(workers.iter().map(|worker| worker.url.clone()), dir.path()).await;
    for ctx in [&pair.stock, &pair.gpu] {
        ctx.sql("SET datafusion.execution.parquet.created_by = 'é&='").await.unwrap();
        ctx.sql("SET datafusion.execution.time_zone = '+09:00'").await.unwrap();
    }
    let sql = "SELECT o_orderstatus, min(to_timestamp(o_orderkey)) FROM orders GROUP BY 1";
    assert_eq!(gpu_tasks(&pair.compare(sql, Some(&[])).await).await, [0, 2]);
}

#[tokio::test]
async fn the_command_runs_and_analyzes_queries_on_workers() {
    let (workers, dir) = ([(); 2].map(|()| Process::with_gpu()), tpch_files().await);
    let urls = format!("{},{}", workers[0].url, workers[1].url.authority());
    let run = |args: &[&str]| {
        let common = ["--dir", ".", "--mode", "require", "--workers", &urls];
        let output = dfcuda(dir.path(), &[], &[args, &common].concat());
        assert!(output.succeeded, "{}", output.stderr);
        output.stdout
    };
    let report = run(&["tpch", "--query", "3", "--runs", "1"]);
    for part in ["parquet data", "(2 workers)", "stock", "Sent between processes"] {
        assert!(report.contains(part), "{report}");
    }

    fs::write(dir.path().join("sales.tsv"), "\u{feff}Shop\tAmount\r\n1\t10\r\n2\t\r\n1\t5\r\n")
        .unwrap();
    let sql = "SELECT shop, sum(amount) AS total FROM sales GROUP BY 1 ORDER BY 1";
    assert_eq!(run(&["sql", "--format", "csv", "-c", sql]), "shop,total\n1,15\n2,\n");

    assert!(run(&["sql", "-c", &format!("EXPLAIN {sql}")]).contains("NetworkShuffleExec"));

    // With no build row, the probe side's stage never runs.
    for filter in ["c_acctbal > 0", "c_name LIKE '%nobody%'"] {
        let sql = format!(
            "SET datafusion.optimizer.hash_join_single_partition_threshold = 0;
             SET datafusion.optimizer.hash_join_single_partition_threshold_rows = 0;
             EXPLAIN ANALYZE SELECT c_nationkey, count(*) FROM customer
             JOIN orders ON c_custkey = o_custkey WHERE {filter} GROUP BY 1"
        );
        let analyzed = run(&["sql", "-c", &sql]);
        let line = |name| analyzed.lines().find(|line| line.contains(name)).unwrap();
        assert!(line("HashJoinExec").contains("gpu_tasks=2"), "{analyzed}");
        assert!(line("mode=Partial,").contains("kernel_time="), "{analyzed}");
    }
}
