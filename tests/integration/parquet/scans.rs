//! What DataFusion's scan promises: pruning, schemas that differ, partition values and order.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use datafusion::object_store::memory::InMemory;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricValue;
use datafusion_cuda::GpuOptions;
use futures::StreamExt;
use tempfile::TempDir;
use tokio::runtime::Builder;
use tokio::time::timeout;

use super::{ALL_OF_T, assert_decoded_on_gpu, decoded, register};
use crate::promises::run_all;
use crate::support::{Pair, Run, config, many_rows, metric, open};

pub async fn copy(pair: &Pair, select: &str, path: &Path, options: &str) {
    let options = format!("OPTIONS (compression snappy {options})");
    run_all(&pair.stock, &format!("COPY ({select}) TO '{}' {options}", path.display())).await;
}

/// Makes `t` one file of the rows of `select`.
pub async fn table(pair: &Pair, select: &str, options: &str) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("t.parquet");
    copy(pair, select, &path, options).await;
    register(pair, &path).await;
    dir
}

pub async fn set(pair: &Pair, setting: &str) {
    for ctx in [&pair.stock, &pair.gpu] {
        run_all(ctx, setting).await;
    }
}

fn scan(mut plan: &dyn ExecutionPlan) -> &dyn ExecutionPlan {
    while let Some(probe_side) = plan.children().pop() {
        plan = probe_side.as_ref();
    }
    plan
}

fn pruned(run: &Run, name: &str) -> usize {
    match scan(run.plan.as_ref()).metrics().unwrap().sum_by_name(name) {
        Some(MetricValue::PruningMetrics { pruning_metrics, .. }) => pruning_metrics.pruned(),
        other => panic!("{name} is {other:?}"),
    }
}

#[tokio::test]
async fn it_prunes_as_much_as_datafusion() {
    let pair = Pair::with_config(config().with_target_partitions(1));
    let select = "SELECT value AS id, value * 7919 % 100003 AS scattered, value / 250 % 4 AS wave,
        nullif('name ' || (value % 90), 'name 3') AS name, [value] AS list FROM range(8000)";
    let options = ", max_row_group_size 2000, data_page_row_count_limit 100, write_batch_size 100,
        bloom_filter_on_write true";
    let _dir = table(&pair, select, options).await;
    for (test, by) in [
        ("id >= 6000", "row_groups_pruned_statistics"),
        ("scattered = 7919", "row_groups_pruned_bloom_filter"),
        ("id BETWEEN 2150 AND 2450", "page_index_rows_pruned"),
        ("wave = 2", "page_index_rows_pruned"),
    ] {
        for columns in ["name, count(*), sum(id)", "list, max(name)"] {
            let sql = format!("SELECT {columns} FROM t WHERE {test} GROUP BY 1");
            let (run, stock) = (pair.check(&sql).await, Run::new(&pair.stock, &sql).await.unwrap());
            let read = |run: &Run| {
                let rows = scan(run.plan.as_ref()).metrics().unwrap().output_rows();
                (rows, pruned(run, by), metric(run.plan.as_ref(), "bytes_scanned"))
            };
            assert!(decoded(&run)[0] > 0 && pruned(&run, by) > 0, "{sql}");
            // Testing the filter first reads its columns twice, and may skip more.
            let [ours, theirs] = [&run, &stock].map(read);
            match metric(run.plan.as_ref(), "row_filter_time") {
                0 => assert_eq!(ours, theirs, "{sql}"),
                _ => assert!(ours.0 <= theirs.0 && ours.1 == theirs.1, "{sql}"),
            }
        }
    }
}

#[tokio::test]
async fn the_cpu_decodes_only_the_columns_that_the_gpu_cannot() {
    let pair = Pair::new();
    let select = "SELECT value AS id, [value, 2] AS list, named_struct('a', value % 5) AS s,
        'name ' || value AS name FROM range(900)";
    let _dir = table(&pair, select, ", max_row_group_size 300").await;
    assert_eq!(decoded(&pair.check(ALL_OF_T).await), [6, 6]);
    assert_eq!(decoded(&pair.check("SELECT s.a, sum(id) FROM t GROUP BY 1").await), [3, 3]);
}

#[tokio::test]
async fn a_scans_own_expressions_run_on_the_gpu() {
    let pair = Pair::new();
    let _dir = table(&pair, "SELECT value AS id, value % 9 AS k FROM range(900)", "").await;
    let run = pair.check("SELECT k, sum(id * k + 1), min(id * k + 1) FROM t GROUP BY k").await;
    assert!(run.has("GpuProjectionExec") && decoded(&run) == [2, 0], "{}", run.explained());
}

#[tokio::test]
async fn files_may_differ_from_their_tables_schema() {
    let (pair, dir) = (Pair::new(), tempfile::tempdir().unwrap());
    for (part, columns) in [
        ("a", "value AS id, 'x' || value AS name, value * 2 AS n"),
        ("b", "value * 3 AS n, 'y' || value AS name, value AS id"),
        ("c", "value AS id, value::INT AS n"),
    ] {
        let path = dir.path().join(format!("part={part}/0.parquet"));
        copy(&pair, &format!("SELECT {columns} FROM range(1, 200)"), &path, "").await;
    }
    let table = format!(
        "CREATE EXTERNAL TABLE t(id BIGINT, name VARCHAR, n BIGINT, part VARCHAR)
         STORED AS PARQUET PARTITIONED BY (part) LOCATION '{}/'",
        dir.path().display()
    );
    set(&pair, &table).await;
    assert_eq!(decoded(&pair.check(ALL_OF_T).await), [7, 5]);
    let sql = "SELECT name, sum(n) FROM t WHERE id < 100 AND name > 'y' GROUP BY 1";
    let runs = [pair.check(sql).await, Run::new(&pair.stock, sql).await.unwrap()];
    let [ours, stock] = runs.map(|run| pruned(&run, "files_ranges_pruned_statistics"));
    assert!(stock > 0 && ours >= stock, "{ours} and {stock}");
}

#[tokio::test(flavor = "multi_thread")]
async fn files_larger_than_the_budget_stream_in_order() {
    let (rows, one) = (2 * many_rows(), config().with_target_partitions(1));
    let budget = (rows * 20).max(1 << 20);
    let pair = Pair::on(open(GpuOptions::default().with_memory_limit(budget)), one);
    let select = format!(
        "SELECT value AS id, nullif(value % 7, 3) AS k, value * 3 AS n, -value AS m FROM range({rows})"
    );
    for group_rows in [rows / 50, rows] {
        let options = format!(
            ", max_row_group_size {group_rows}, data_page_row_count_limit 1024, dictionary_enabled false"
        );
        let _dir = table(&pair, &select, &options).await;
        let sql = "SELECT id, n, m FROM (VALUES (1), (5)) v(x) JOIN t ON x = k";
        let (run, stock) = (pair.check(sql).await, Run::new(&pair.stock, sql).await.unwrap());
        assert_decoded_on_gpu(&run);
        run.answer(Some(&[0])).check(&stock.answer(Some(&[0]))).unwrap();
        assert_eq!(metric(run.plan.as_ref(), "bytes_overflowed"), 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_is_split_among_partitions_is_read_once() {
    let pair = Pair::with_config(config().with_target_partitions(5));
    set(&pair, "SET datafusion.optimizer.repartition_file_min_size = 1").await;
    let select =
        format!("SELECT value AS id, 'k' || (value % 11) AS k FROM range({})", many_rows());
    let _dir = table(&pair, &select, &format!(", max_row_group_size {}", many_rows() / 20)).await;
    let run = pair.check("SELECT k, count(*), sum(id) FROM t GROUP BY k").await;
    assert!(
        run.explained().contains("5 groups") && decoded(&run) == [40, 0],
        "{}",
        run.explained()
    );
}

#[tokio::test]
async fn what_the_gpu_would_not_honour_leaves_the_scan_to_datafusion() {
    let sum = "SELECT k, sum(id) FROM t WHERE id % 3 = 1 GROUP BY k";
    for (setting, sql) in [
        ("SET gpu.parquet = false", sum),
        ("SET datafusion.execution.parquet.pushdown_filters = true", sum),
        ("SELECT 1", "SELECT k, sum(id) FROM (SELECT * FROM t LIMIT 50) GROUP BY k"),
    ] {
        let pair = Pair::new();
        let _dir = table(&pair, "SELECT value AS id, value % 9 AS k FROM range(900)", "").await;
        run_all(&pair.gpu, setting).await;
        assert!(!pair.check(sql).await.has("GpuParquetScanExec"), "{setting}");
    }
}

#[tokio::test]
async fn a_limit_that_the_rows_before_a_failure_satisfy_sees_no_error() {
    let pair = Pair::with_config(config().with_target_partitions(1).with_batch_size(64));
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("t.parquet");
    let select = "SELECT value AS id, value / 250 * 1000000000000 AS n FROM range(500)";
    copy(&pair, select, &path, "").await;
    let location = path.display();
    set(
        &pair,
        &format!(
            "CREATE EXTERNAL TABLE t(id BIGINT, n INT) STORED AS PARQUET LOCATION '{location}'"
        ),
    )
    .await;
    let sql = "SELECT id, n FROM (VALUES (1), (2)) v(x) JOIN t ON x = id";
    assert_eq!(decoded(&pair.check(&format!("{sql} LIMIT 1")).await), [1, 1]);
    let error = Run::new(&pair.gpu, sql).await.err().unwrap().to_string();
    assert!(error.contains("column 'n'") && error.contains("1000000000000"), "{error}");
}

#[tokio::test]
async fn pages_too_large_for_the_budget_are_decoded_by_the_cpu_a_few_rows_at_a_time() {
    let pair = Pair::on(open(GpuOptions::default().with_memory_limit(2 << 20)), config());
    let select = "SELECT value AS id, repeat('x', 10000) || value AS s FROM range(500)";
    for encoding in ["plain", "delta_byte_array"] {
        let options = format!(", dictionary_enabled false, 'encoding::s' {encoding}");
        let _dir = table(&pair, select, &options).await;
        let run =
            pair.check("SELECT id % 3, count(*) FILTER (WHERE s > 'y') FROM t GROUP BY 1").await;
        assert_eq!((decoded(&run), metric(run.plan.as_ref(), "bytes_overflowed")), ([1, 1], 0));
    }
}

#[tokio::test]
async fn another_object_store_is_read_through_its_reader() {
    let (pair, store) = (Pair::new(), Arc::new(InMemory::new()));
    for ctx in [&pair.stock, &pair.gpu] {
        ctx.register_object_store(&"memory://files".parse().unwrap(), store.clone());
    }
    let path = Path::new("memory://files/t.parquet");
    copy(&pair, "SELECT value AS id, 'k' || (value % 11) AS k FROM range(900)", path, "").await;
    register(&pair, path).await;
    assert_decoded_on_gpu(&pair.check(ALL_OF_T).await);
}

#[tokio::test]
async fn a_chunk_uploads_only_its_own_pages_of_a_row_group() {
    let pair = Pair::on(open(GpuOptions::default().with_memory_limit(4 << 20)), config());
    let select = "SELECT value AS id, value * 7919 % 100003 AS n FROM range(8000)";
    let options = ", data_page_row_count_limit 200, write_batch_size 200, dictionary_enabled false";
    let _dir = table(&pair, select, options).await;
    let run = pair.check("SELECT sum(id), sum(n) FROM t WHERE id % 3 = 1").await;
    let [scanned, uploaded] =
        ["bytes_scanned", "bytes_uploaded"].map(|name| metric(run.plan.as_ref(), name));
    assert!(decoded(&run) == [2, 0] && uploaded < 2 * scanned, "{uploaded} of {scanned}");
}

#[test]
fn a_scan_on_a_runtime_that_no_one_drives_holds_up_no_other() {
    let runtime = || Builder::new_current_thread().enable_all().build().unwrap();
    let (idle, busy, pair) = (runtime(), runtime(), Pair::new());
    let select = format!("SELECT value AS id FROM range({})", 4 * many_rows());
    let options = format!(", max_row_group_size {}", many_rows() / 10);
    let _dir = busy.block_on(table(&pair, &select, &options));
    let _unfinished = idle.block_on(async {
        let mut rows = pair.gpu.sql(ALL_OF_T).await.unwrap().execute_stream().await.unwrap();
        rows.next().await.unwrap().unwrap();
        rows
    });
    let other =
        async { timeout(Duration::from_secs(200), pair.check("SELECT sum(id % 7) FROM t")).await };
    assert_decoded_on_gpu(&busy.block_on(other).unwrap());
}

#[tokio::test]
async fn a_filter_that_keeps_little_takes_its_scan_to_the_gpu() {
    let pair = Pair::with_config(config().with_target_partitions(2).with_batch_size(64));
    let select = "SELECT value AS id, 'k' || (value % 11) AS k FROM range(9000)";
    let _dir = table(&pair, select, "").await;
    let run = pair.compare("SELECT id + 1 FROM t WHERE k = 'k3'", Some(&[])).await;
    assert_decoded_on_gpu(&run);
    assert_decoded_on_gpu(
        &pair.compare("SELECT id * 7 % 9001 FROM t WHERE k = 'k3' ORDER BY 1", Some(&[0])).await,
    );
    for rest in
        ["id >= 5 AND id < 8900", "k <> 'k3'", "k = 'k3' LIMIT 5", "k = 'k3' AND 9 / id < 2"]
    {
        let run = Run::new(&pair.gpu, &format!("SELECT * FROM t WHERE {rest}")).await.unwrap();
        assert!(!run.has("GpuParquetScanExec"), "{}", run.explained());
    }
    set(&pair, "SET datafusion.execution.target_partitions = 1").await;
    assert!(!pair.compare("SELECT id FROM t WHERE k = 'k3'", None).await.has("GpuParquetScanExec"));
}
