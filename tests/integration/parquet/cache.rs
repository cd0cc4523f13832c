//! A cached table is loaded by the GPU's scan.

use datafusion::parquet::basic::Compression;
use datafusion_cuda::GpuCacheExt;

use super::damage::{fill_the_end, write_damaged};
use super::register;
use super::scans::table;
use crate::promises::run_all;
use crate::support::{Pair, Run, config};

#[tokio::test(flavor = "multi_thread")]
async fn it_has_the_files_rows_in_their_order_and_takes_no_more_memory() {
    let pair = Pair::with_config(config().with_target_partitions(1));
    let select = "SELECT value AS id, nullif(value * 7919 % 1000 - 500, 3)::SMALLINT AS small,
        value % 3 = 0 AS even, nullif(value / 7.0, 0)::DOUBLE AS float,
        (value * 1e25)::DECIMAL(38, 2) AS wide, nullif('kind ' || (value / 700), 'kind 2') AS kind,
        'name ' || value AS name, NULL::VARCHAR AS nothing, [value % 5] AS list FROM range(9000)";
    let _dir = table(&pair, select, ", max_row_group_size 2000").await;
    let expected = Run::new(&pair.stock, "SELECT * FROM t ORDER BY id").await.unwrap();
    let mut bytes = Vec::new();
    for parquet in [true, false] {
        run_all(&pair.gpu, &format!("SET gpu.parquet = {parquet}")).await;
        bytes.push(pair.gpu.cache_on_gpu("t").await.unwrap().unwrap().device_bytes());
        let run = Run::new(&pair.gpu, "SELECT * FROM t").await.unwrap();
        run.answer(Some(&[0])).check(&expected.answer(Some(&[0]))).unwrap();
    }
    assert_eq!(bytes[0], bytes[1]);
}

#[tokio::test]
async fn a_damaged_file_is_named_by_the_gpus_decoder() {
    let (pair, dir) = (Pair::new(), tempfile::tempdir().unwrap());
    let path = dir.path().join("bad.parquet");
    write_damaged(&path, Compression::UNCOMPRESSED, fill_the_end);
    register(&pair, &path).await;
    let error = pair.gpu.cache_on_gpu("t").await.unwrap_err().to_string();
    assert!(error.contains("bad.parquet is damaged: a value is not in its dictionary"), "{error}");
    assert!(pair.gpu.cached_on_gpu().await.unwrap().is_empty());
}
