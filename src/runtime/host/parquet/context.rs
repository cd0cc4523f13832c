//! What all the files and tasks of one run of a scan share.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::DefaultParquetFileReaderFactory;
use datafusion::datasource::physical_plan::{FileSource, ParquetFileReaderFactory};
use datafusion::execution::TaskContext;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;

use super::local::LocalFiles;
use super::metrics::ScanMetrics;
use super::scan::ParquetScan;
use crate::column::chunk_bytes;
use crate::device::Gpu;

/// A block decodes each page, so it takes the pages of this many uploaded chunks to fill a device.
const CHUNK_FACTOR: usize = 4;
/// A row group that is cut into several chunks has its dictionaries decompressed for each. With this
/// many times an uploaded chunk's bytes, a usual one is not.
const BYTES_FACTOR: usize = 2;
/// For each row of an uploaded chunk, the host decompresses this many bytes of ZSTD. A core does that
/// in about the time that the device takes for any amount.
const HOST_ZSTD_BYTES_PER_ROW: usize = 8;

#[derive(derive_more::Debug)]
#[debug("{scan:?}")]
pub struct ScanContext {
    pub scan: Arc<ParquetScan>,
    pub gpu: Gpu,
    pub task: Arc<TaskContext>,
    pub local: Option<LocalFiles>,
    pub metrics: ScanMetrics,
    /// Of one chunk, with the memory that decoding it takes.
    pub max_rows: usize,
    pub max_bytes: usize,
    /// Of one chunk's pages.
    pub host_zstd_bytes: usize,
}

impl ScanContext {
    pub fn new(scan: Arc<ParquetScan>, gpu: &Gpu, task: &Arc<TaskContext>) -> Self {
        let (metrics, properties) = (ScanMetrics::new(scan.source.metrics()), gpu.properties());
        let max_rows = (CHUNK_FACTOR * properties.chunk_rows).min(properties.buffer_rows);
        let max_bytes = chunk_bytes((BYTES_FACTOR * properties.chunk_rows).min(max_rows));
        let host_zstd_bytes = HOST_ZSTD_BYTES_PER_ROW * properties.chunk_rows;
        let (local, gpu, task) = (LocalFiles::of(&scan, task), gpu.clone(), Arc::clone(task));
        Self { scan, gpu, task, local, metrics, max_rows, max_bytes, host_zstd_bytes }
    }
}

/// The scan's own readers. Their bytes count as the scan's, also where the CPU decodes a column.
impl ParquetFileReaderFactory for ScanContext {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        size_hint: Option<usize>,
        _: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        let ParquetScan { config, source, .. } = &*self.scan;
        if let Some(factory) = source.parquet_file_reader_factory() {
            return factory.create_reader(partition, file, size_hint, source.metrics());
        }
        let store = self.task.runtime_env().object_store(&config.object_store_url)?;
        let factory = DefaultParquetFileReaderFactory::new(store);
        factory.create_reader(partition, file, size_hint, source.metrics())
    }
}
