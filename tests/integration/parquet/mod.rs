//! The GPU reads Parquet files as DataFusion does.

mod cache;
mod damage;
mod encodings;
mod joins;
mod row_filter;
mod scans;

use std::fs::File;
use std::path::Path;

use datafusion::arrow::array::RecordBatch;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::WriterPropertiesBuilder;

use crate::support::{Pair, Run, metric};

/// Sends every row and column of `t` through the GPU.
const ALL_OF_T: &str = "SELECT t.* FROM (VALUES (0)) one(zero) RIGHT JOIN t ON zero = t.id";

fn write(path: &Path, batch: &RecordBatch, properties: WriterPropertiesBuilder) {
    let (file, properties) = (File::create(path).unwrap(), Some(properties.build()));
    let mut writer = ArrowWriter::try_new(file, batch.schema(), properties).unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
}

async fn register(pair: &Pair, path: &Path) {
    for ctx in [&pair.stock, &pair.gpu] {
        ctx.deregister_table("t").unwrap();
        ctx.register_parquet("t", path.to_str().unwrap(), Default::default()).await.unwrap();
    }
}

/// The column chunks that the GPU decoded, and those that it left to the CPU.
fn decoded(run: &Run) -> [usize; 2] {
    assert!(run.has("GpuParquetScanExec"), "{}", run.explained());
    ["column_chunks_on_gpu", "column_chunks_on_cpu"].map(|name| metric(run.plan.as_ref(), name))
}

#[track_caller]
fn assert_decoded_on_gpu(run: &Run) {
    assert!(matches!(decoded(run), [(1..), 0]), "{:?}", decoded(run));
}
