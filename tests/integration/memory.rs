//! No query fails for lack of device memory, or needs far more host memory than DataFusion does.

use std::collections::HashMap;

use datafusion::arrow::array::{Array, AsArray, RecordBatch, StringViewArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion_cuda::cudarc::driver::sys::CUresult;
use datafusion_cuda::{FaultyGpu, Gpu, GpuCacheExt, GpuOptions, HashTable, Sum};

use crate::joins::in_written_order;
use crate::promises::run_all;
use crate::support::{Pair, Run, config, crowd, metric, open, session, tiny_gpu};
use crate::tables::{mixed, scattered};

const QUERIES: [&str; 6] = [
    "SELECT k, first_value(small), count(DISTINCT text) FROM a WHERE k = id GROUP BY k",
    "SELECT k, count(*), max(text), sum(price), avg(plain) FROM a GROUP BY k",
    "SELECT k, sum(price), min(price) FROM a GROUP BY k ORDER BY 3, 1 LIMIT 5",
    "SELECT x.text, y.id FROM a x FULL JOIN a y ON x.k = y.k AND x.small < y.small",
    "SELECT x.k, sum(y.small) FROM a x JOIN a y ON x.k = y.id GROUP BY 1",
    "SELECT viewed FROM a",
];

fn take_all(gpu: &Gpu) -> Vec<HashTable<u64, i64, Sum>> {
    std::iter::from_fn(|| HashTable::with_capacity(gpu, 1).ok()).collect()
}

fn overflowed(run: &Run) -> usize {
    metric(run.plan.as_ref(), "bytes_overflowed")
}

#[tokio::test]
async fn a_budget_too_small_for_one_launch_overflows_to_the_host() {
    let gpu = open(GpuOptions::default().with_memory_limit(100));
    let pair = Pair::on(gpu.clone(), in_written_order());
    pair.register("a", scattered(&mixed(1, 60, 20)));
    for sql in &QUERIES[..5] {
        assert!(overflowed(&pair.check(sql).await) > 0, "{sql}");
    }
    assert!(gpu.peak_memory() <= 100);
}

#[tokio::test]
async fn cached_tables_leave_nothing() {
    let gpu = tiny_gpu();
    let pair = Pair::on(gpu.clone(), in_written_order());
    pair.register("a", scattered(&mixed(1, 300, 200)));
    pair.gpu.cache_on_gpu("a").await.unwrap();
    let _rest = take_all(&gpu);
    for sql in QUERIES {
        assert!(overflowed(&pair.check(sql).await) > 0, "{sql}");
    }
}

#[tokio::test]
async fn memory_that_was_planned_for_is_gone_by_the_time_a_query_starts() {
    let device = FaultyGpu::new(GpuOptions::default()).unwrap();
    let pair = Pair::on(device.gpu.clone(), in_written_order());
    pair.register("a", scattered(&mixed(1, 300, 200)));
    pair.gpu.cache_on_gpu("a").await.unwrap();
    device.set_script(|call| (call == "allocate").then_some(CUresult::CUDA_ERROR_OUT_OF_MEMORY));
    let run = pair.check(QUERIES[4]).await;
    let strategies = format!("{:?}", run.plan.metrics());
    assert!(overflowed(&run) > 0 && strategies.contains("direct"), "{strategies}");
    // Chunks are uploaded ahead while memory seems to be spare.
    pair.check("SELECT value % 3, count(*) FROM range(100) GROUP BY 1").await;
}

#[tokio::test]
async fn a_string_may_be_longer_than_the_budget() {
    let pair = Pair::on(tiny_gpu(), in_written_order());
    let long = "(SELECT value AS k, repeat('x', 300000) || value AS t FROM range(3))";
    for sql in [
        format!("SELECT t, count(*) FROM {long} GROUP BY t"),
        format!("SELECT max(t) FROM {long} JOIN range(9) ON k = value % 3"),
    ] {
        assert!(overflowed(&pair.check(&sql).await) > 0);
    }
}

/// Of the buffers that the first column's views point into, each counted once.
fn string_bytes(batches: &[RecordBatch]) -> usize {
    let buffers = batches.iter().flat_map(|batch| batch.column(0).as_string_view().data_buffers());
    let distinct: HashMap<_, _> = buffers.map(|buffer| (buffer.as_ptr(), buffer.len())).collect();
    distinct.values().sum()
}

#[tokio::test]
async fn a_long_string_that_many_rows_share_is_not_copied_for_each() {
    const LENGTH: usize = 1_200_000;
    for partitions in [1, 3] {
        let gpu = open(GpuOptions::default());
        let pair = Pair::on(gpu.clone(), in_written_order().with_target_partitions(partitions));
        let tables = format!(
            "CREATE TABLE one AS SELECT 0 AS k, arrow_cast(repeat('x', {LENGTH}), 'Utf8View') AS s;
             CREATE TABLE many AS SELECT value AS id, value / 100 AS k FROM range(100)"
        );
        run_all(&pair.gpu, &tables).await;
        for from in [
            "one JOIN many USING (k)",
            "many JOIN one USING (k)",
            "(many JOIN one USING (k)) JOIN many other USING (id)",
        ] {
            let run = Run::new(&pair.gpu, &format!("SELECT s FROM {from}")).await.unwrap();
            run.assert_on_gpu();
            let strings = run.batches.iter().flat_map(|batch| batch.column(0).as_string_view());
            assert_eq!(Vec::from_iter(strings.map(|s| s.unwrap().len())), [LENGTH; 100]);
            // A build side has a copy from each launch that filled it.
            assert!(string_bytes(&run.batches) <= 10 * LENGTH, "{from}");
        }
        assert!(gpu.peak_memory() < 40 * LENGTH);
    }
}

#[tokio::test]
async fn rows_that_share_a_long_string_can_spill() {
    for partitions in [1, 3] {
        let gpu = tiny_gpu();
        let _crowd = crowd(&gpu);
        let ctx = session(gpu, in_written_order().with_target_partitions(partitions));
        let tables =
            "CREATE TABLE one AS SELECT 0 AS k, arrow_cast(repeat('x', 5000), 'Utf8View') AS s;
            CREATE TABLE many AS SELECT value AS id, value / 400 AS k FROM range(400)";
        run_all(&ctx, tables).await;
        let sql = "SELECT s FROM (one JOIN many USING (k)) JOIN range(400) ON id = value";
        let run = Run::new(&ctx, sql).await.unwrap();
        let strings = run.batches.iter().flat_map(|batch| batch.column(0).as_string_view());
        assert!(strings.eq([Some(&*"x".repeat(5000)); 400]) && run.parts_spilled() > 0);
    }
}

#[tokio::test]
async fn a_few_long_strings_do_not_slow_the_rows_after_them() {
    let pair = Pair::with_config(in_written_order().with_target_partitions(1));
    let sql = "SELECT s FROM (SELECT value AS k, repeat('x', CASE WHEN value < 2 THEN 700000 ELSE 1 END) AS s
        FROM range(2000)) JOIN range(2000) ON k = value";
    assert!(metric(pair.check(sql).await.plan.as_ref(), "kernel_launches") < 50);
}

#[tokio::test]
async fn long_strings_between_the_sampled_rows_do_not_make_one_vast_chunk() {
    const LENGTH: usize = 2_000_000;
    let gpu = open(GpuOptions::default());
    let pair = Pair::on(gpu.clone(), in_written_order().with_target_partitions(1));
    // Too many values for a dictionary. Rows 1 to 200 share one long string.
    let distinct = (0..4000).map(|row| if row == 1 { "x".repeat(LENGTH) } else { row.to_string() });
    let rows = (0..4000).map(|row| if (1..=200).contains(&row) { 1 } else { row });
    let strings = StringViewArray::from_iter_values(distinct);
    let strings = take(&strings, &UInt32Array::from_iter_values(rows), None).unwrap();
    pair.register("t", vec![vec![RecordBatch::try_from_iter([("s", strings)]).unwrap()]]);
    pair.check("SELECT count(*) FILTER (WHERE s < '2'), count(s) FROM t").await;
    assert!(gpu.peak_memory() < 100 * LENGTH, "{}", gpu.peak_memory());
}

#[tokio::test]
async fn strings_that_start_together_keep_their_own_lengths() {
    let pair = Pair::with_config(in_written_order());
    let long = "(SELECT value AS k, arrow_cast(repeat('abcdefg', 900) || value, 'Utf8View') AS s FROM range(4))";
    let sql = format!(
        "SELECT substr(s, 1 + value % 3, value * 70), nullif(s, s), s FROM {long}
         RIGHT JOIN range(100) ON k = value % 5"
    );
    pair.check(&sql).await;
}

#[tokio::test]
async fn output_is_bounded_in_bytes() {
    for partitions in [1, 3] {
        let gpu = open(GpuOptions::default().with_memory_limit(16 << 20));
        let pair = Pair::on(gpu, in_written_order().with_target_partitions(partitions));
        let long = "SELECT value AS k, repeat('x', 20000) || value AS s FROM range(300)";
        pair.register("t", vec![Run::new(&pair.stock, long).await.unwrap().batches]);
        let run = pair.check("SELECT s FROM t JOIN range(300) ON k = value").await;
        assert!(run.batches.iter().all(|batch| batch.get_array_memory_size() < 3 << 20));
    }

    // A type without views needs a copy for each row.
    let pair = Pair::with_config(in_written_order());
    let sql = "SELECT s FROM (SELECT value AS k, arrow_cast(repeat('x', 1000000 + value), 'Utf8') AS s FROM range(1))
        JOIN range(100) ON k = value / 100";
    let run = Run::new(&pair.gpu, sql).await.unwrap();
    run.assert_on_gpu();
    assert!(run.rows() == 100 && run.batches.iter().all(|batch| batch.column(0).len() <= 33));
}

#[tokio::test]
async fn no_estimate_is_too_large() {
    let gpu = open(GpuOptions::default().with_memory_limit(64 << 20));
    let pair = Pair::on(gpu, config());
    for number in 0..5 {
        let table = format!(
            "CREATE TABLE t{number} AS SELECT value AS id, {number} AS k FROM range(65536)"
        );
        for ctx in [&pair.stock, &pair.gpu] {
            run_all(ctx, &table).await;
        }
        pair.gpu.cache_on_gpu(format!("t{number}")).await.unwrap();
    }
    let from = "t0 JOIN t1 ON t0.k = t1.k JOIN t2 ON t1.k = t2.k JOIN t3 ON t2.k = t3.k";
    for sql in [
        format!("SELECT t0.id, t1.id, t2.id, t3.id, count(*) FROM {from} GROUP BY 1, 2, 3, 4"),
        format!(
            "SELECT t0.id, t1.id, t2.id, t4.id / 2, sum(t3.id) FROM {from} JOIN t4 ON t3.k = t4.k GROUP BY 1, 2, 3, 4"
        ),
    ] {
        assert_eq!(pair.check(&sql).await.rows(), 0);
    }
}
