//! TPC-H, on the tables and queries that `dfcuda tpch --write-dir` saves.

use std::fs::{self, File};
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::prelude::SessionConfig;
use datafusion_cuda::GpuCacheExt;
use datafusion_cuda::harness::Answer;
use tempfile::TempDir;

use crate::command::dfcuda;
use crate::support::{Pair, config, metric};

pub const TABLES: [&str; 8] =
    ["region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem"];
/// The smallest round scale at which no query's answer is empty or NULL.
pub const SCALE: &str = "0.02";
pub const SMALLEST_SCALE: &str = "0.001";

pub fn write(scale: &str) -> TempDir {
    let dir = TempDir::new().unwrap();
    let args = ["tpch", "--scale", scale, "--query", "6", "--runs", "1", "--mode", "off"];
    let written = dfcuda(dir.path(), &[], &[&args[..], &["--write-dir", "."]].concat());
    assert!(written.succeeded, "{}", written.stderr);
    dir
}

/// Gives both sessions the tables in memory, all but the two smallest in two partitions.
pub fn register(pair: &Pair, scale: &str) {
    let dir = write(scale);
    for name in TABLES {
        let file = File::open(dir.path().join(format!("{name}.parquet"))).unwrap();
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let rows = reader.metadata().file_metadata().num_rows() as usize;
        let batches = reader.with_batch_size(rows.div_ceil(2).max(25)).build().unwrap();
        pair.register(name, batches.map(|batch| vec![batch.unwrap()]).collect());
    }
}

/// Q6 needs exact decimals.
pub fn with_decimal_literals(config: SessionConfig) -> SessionConfig {
    config.set_bool("datafusion.sql_parser.parse_float_as_decimal", true)
}

pub fn query(number: u8) -> &'static str {
    static QUERIES: LazyLock<Vec<String>> = LazyLock::new(|| {
        let dir = write(SMALLEST_SCALE);
        let read = |number| fs::read_to_string(dir.path().join(format!("q{number}.sql"))).unwrap();
        // Q11's threshold for scale 1 leaves it rows at any scale.
        (1..=22).map(|number| read(number).replace("0.1000000000", "0.0001000000")).collect()
    });
    &QUERIES[usize::from(number) - 1]
}

/// The columns of a query's `ORDER BY`, if rows can tie on them.
pub fn sorted_by(number: u8) -> Option<&'static [usize]> {
    match number {
        3 => Some(&[1, 2]),
        10 => Some(&[2]),
        11 => Some(&[1]),
        18 => Some(&[3, 4]),
        _ => None,
    }
}

fn tables() -> Pair {
    let pair = Pair::with_config(with_decimal_literals(config()));
    register(&pair, SCALE);
    pair
}

/// Returns the bytes that the queries uploaded.
async fn check_all_22(pair: &Pair) -> usize {
    let mut uploaded = 0;
    pair.gpu.sql("SET gpu.mode = 'require'").await.unwrap();
    for number in 1..=22 {
        let run = pair.compare(query(number), sorted_by(number)).await;
        run.assert_on_gpu();
        assert!(!run.has("FilterExec"), "Q{number}\n{}", run.explained());
        let has_values =
            run.batches.iter().any(|batch| batch.column(0).null_count() < batch.num_rows());
        assert!(has_values, "Q{number} is empty");
        uploaded += metric(run.plan.as_ref(), "bytes_uploaded");
    }
    uploaded
}

#[tokio::test(flavor = "multi_thread")]
async fn all_22_queries_equal_stock_datafusion_on_the_gpu() {
    assert!(check_all_22(&tables()).await > 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn all_22_queries_equal_stock_datafusion_over_cached_tables() {
    let pair = tables();
    for name in TABLES {
        pair.gpu.cache_on_gpu(name).await.unwrap();
    }
    assert_eq!(check_all_22(&pair).await, 0);
}

fn answer(rows: &[(&str, f64)], sorted_by: Option<&[usize]>) -> Answer {
    let texts: ArrayRef = Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.0)));
    let floats = Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.1)));
    let batch = RecordBatch::try_from_iter([("text", texts), ("float", floats)]).unwrap();
    Answer::new(&batch.schema(), &[batch], sorted_by).unwrap()
}

#[test]
fn the_checker_allows_rounding_and_ties_and_nothing_else() {
    let agrees = |rows: &[_]| {
        let expected = answer(&[("a", 1.0), ("b", 1.0), ("c", 2.0)], Some(&[1]));
        assert!(expected.has_floats());
        answer(rows, Some(&[1])).check(&expected).is_ok()
    };
    assert!(agrees(&[("b", 1.0), ("a", 1.0), ("c", 2.0 + 1e-13)]));
    assert!(!agrees(&[("a", 1.0), ("b", 1.0), ("c", 2.000001)]));
    assert!(!agrees(&[("c", 2.0), ("a", 1.0), ("b", 1.0)]));
    assert!(!agrees(&[("a", 1.0), ("a", 1.0), ("c", 2.0)]));
    assert!(!agrees(&[("a", 1.0), ("b", 1.0)]));
}
