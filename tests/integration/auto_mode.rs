//! The cost rule. Its tables repeat one batch, and the large ones are only planned over.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::catalog::MemTable;
use datafusion::physical_plan::displayable;
use datafusion::prelude::{CsvReadOptions, SessionConfig, SessionContext};
use datafusion_cuda::{Gpu, GpuCacheExt, GpuOptions};

use crate::support::{Pair, Run, config, open, session};
use crate::tables::mixed;

const GROUP: &str = "SELECT k, sum(k) FROM t GROUP BY k";
const BATCH_ROWS: usize = 1000;

fn gpu_with_cache(dir: &Path) -> Gpu {
    open(GpuOptions::default().with_cache_dir(dir))
}

async fn auto_session(gpu: &Gpu, rows: usize) -> SessionContext {
    let ctx = session(gpu.clone(), SessionConfig::new().with_target_partitions(1));
    ctx.sql("SET gpu.mode = 'auto'").await.unwrap();
    let keys: ArrayRef = Arc::new(Int64Array::from_iter_values(0..BATCH_ROWS as i64));
    let batch = RecordBatch::try_from_iter([("k", keys)]).unwrap();
    let table = MemTable::try_new(batch.schema(), vec![vec![batch; rows / BATCH_ROWS]]).unwrap();
    ctx.register_table("t", Arc::new(table)).unwrap();
    ctx
}

async fn uses_gpu(ctx: &SessionContext, sql: &str) -> bool {
    let plan = ctx.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
    displayable(plan.as_ref()).indent(false).to_string().contains("GpuAggregateExec")
}

#[tokio::test]
async fn a_small_query_stays_on_the_cpu_and_compiles_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let gpu = gpu_with_cache(dir.path());
    assert!(!uses_gpu(&auto_session(&gpu, 1000).await, GROUP).await);
    gpu.wait_for_kernels();
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_middling_query_moves_to_the_gpu_once_its_kernels_are_compiled() {
    let dir = tempfile::tempdir().unwrap();
    let gpu = gpu_with_cache(dir.path());
    let ctx = auto_session(&gpu, 500_000).await;
    assert!(!uses_gpu(&ctx, GROUP).await);
    gpu.wait_for_kernels();
    let compiled = dir.path().read_dir().unwrap().count();
    let run = Run::new(&ctx, GROUP).await.unwrap();
    run.assert_on_gpu();
    assert_eq!((run.rows(), dir.path().read_dir().unwrap().count()), (BATCH_ROWS, compiled));
}

#[tokio::test]
async fn the_next_process_finds_what_the_last_compiled() {
    let dir = tempfile::tempdir().unwrap();
    for expected in [false, true] {
        let gpu = gpu_with_cache(dir.path());
        assert_eq!(uses_gpu(&auto_session(&gpu, 500_000).await, GROUP).await, expected);
        gpu.wait_for_kernels();
    }
}

#[tokio::test]
async fn a_large_query_waits_for_its_kernels() {
    let dir = tempfile::tempdir().unwrap();
    assert!(uses_gpu(&auto_session(&gpu_with_cache(dir.path()), 200_000_000).await, GROUP).await);
}

#[tokio::test]
async fn a_file_with_no_statistics_is_judged_by_its_size() {
    let dir = tempfile::tempdir().unwrap();
    let gpu = gpu_with_cache(&dir.path().join("kernels"));
    for (lines, expected) in [(10, false), (8_000_000, true)] {
        let (ctx, path) = (auto_session(&gpu, 0).await, dir.path().join(format!("{lines}.csv")));
        std::fs::write(&path, "k\n".to_owned() + &"1234567\n".repeat(lines)).unwrap();
        ctx.deregister_table("t").unwrap();
        ctx.register_csv("t", path.to_str().unwrap(), CsvReadOptions::new()).await.unwrap();
        uses_gpu(&ctx, GROUP).await;
        gpu.wait_for_kernels();
        assert_eq!(uses_gpu(&ctx, GROUP).await, expected);
    }
}

#[tokio::test]
async fn a_filter_stays_on_the_cpu_only_over_a_file_that_the_cpu_decodes() {
    let dir = tempfile::tempdir().unwrap();
    let gpu = gpu_with_cache(&dir.path().join("kernels"));
    let (ctx, path) = (auto_session(&gpu, 2_000_000).await, dir.path().join("f.parquet"));
    Run::new(&ctx, &format!("COPY t TO '{}' OPTIONS (max_row_group_size 20000)", path.display()))
        .await
        .unwrap();
    ctx.register_parquet("f", path.to_str().unwrap(), Default::default()).await.unwrap();
    for (table, decodes, filter) in
        [("t", true, "GpuFilterExec"), ("f", true, "GpuFilterExec"), ("f", false, "FilterExec")]
    {
        ctx.sql(&format!("SET gpu.parquet = {decodes}")).await.unwrap();
        let sql = format!("SELECT k, sum(k) FROM {table} WHERE k < 3 GROUP BY k");
        uses_gpu(&ctx, &sql).await;
        gpu.wait_for_kernels();
        let run = Run::new(&ctx, &sql).await.unwrap();
        run.assert_on_gpu();
        assert!(run.rows() == 3 && run.has(filter), "{}", run.explained());
    }
}

#[tokio::test]
async fn a_tiny_cached_table_is_read_on_the_host_unless_the_query_is_large() {
    let dir = tempfile::tempdir().unwrap();
    let ctx = auto_session(&gpu_with_cache(dir.path()), 1000).await;
    ctx.cache_on_gpu("t").await.unwrap();
    let run = Run::new(&ctx, GROUP).await.unwrap();
    assert!(run.rows() == BATCH_ROWS && !run.has("Gpu"), "{}", run.explained());
    let large = "SELECT k, sum(value) FROM t JOIN range(100000000) ON k = value % 999 GROUP BY k";
    assert!(uses_gpu(&ctx, large).await);
    ctx.sql("SET gpu.mode = 'always'").await.unwrap();
    Run::new(&ctx, GROUP).await.unwrap().assert_on_gpu();
}

#[tokio::test]
async fn the_hosts_copy_has_the_rows_of_the_snapshot_in_their_order() {
    let pair = Pair::with_config(config().with_batch_size(64));
    pair.register("t", vec![vec![mixed(1, 300, 40)]]);
    pair.gpu.sql("SET gpu.mode = 'auto'").await.unwrap();
    pair.gpu.cache_on_gpu("t").await.unwrap();
    for sql in [
        "SELECT * FROM t",
        "SELECT text, id FROM t LIMIT 5",
        "SELECT count(*) FROM t WHERE id > 7",
        "SELECT 1 FROM t LIMIT 200",
        "SELECT count(*) FROM t a JOIN t b ON a.id = b.k",
    ] {
        assert!(!pair.compare(sql, Some(&[])).await.has("Gpu"), "{sql}");
    }
    // Its estimate could be far too low.
    pair.check("SELECT count(*) FROM t a JOIN t b ON a.k = b.k").await;
}

#[tokio::test]
async fn rows_that_only_the_cpu_reads_come_from_a_source_in_memory_as_it_was() {
    let (pair, rows) = (Pair::with_config(config().with_batch_size(999)), mixed(1, 34_000, 40));
    let part = |at: usize| vec![rows.slice(at * 8500, 0), rows.slice(at * 8500, 8500)];
    let source = Arc::new(MemTable::try_new(rows.schema(), (0..4).map(part).collect()).unwrap());
    pair.stock.register_batch("t", rows).unwrap();
    pair.gpu.register_table("source", source).unwrap();
    pair.gpu.sql("SET gpu.mode = 'auto'").await.unwrap();
    let columns = pair.gpu.sql("SELECT text, id FROM source").await.unwrap();
    pair.gpu.cache_dataframe_on_gpu("t", columns).await.unwrap();
    Run::new(&pair.gpu, "DELETE FROM source WHERE id > 5").await.unwrap();
    for sql in ["SELECT id, text FROM t", "SELECT cardinality(array_agg(text)) FROM t"] {
        let run = pair.compare(sql, Some(&[])).await;
        assert!(!run.has("Gpu"), "{}", run.explained());
    }
    assert!(pair.compare("SELECT text FROM t WHERE id = 9", None).await.has("GpuFilterExec"));
}

#[tokio::test]
async fn a_larger_cached_table_is_read_on_the_gpu() {
    let dir = tempfile::tempdir().unwrap();
    let ctx = auto_session(&gpu_with_cache(dir.path()), 33_000).await;
    ctx.cache_on_gpu("t").await.unwrap();
    Run::new(&ctx, GROUP).await.unwrap().assert_on_gpu();
}
