//! What all the files and tasks of one run of a scan share.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::DefaultParquetFileReaderFactory;
use datafusion::datasource::physical_plan::{FileSource, ParquetFileReaderFactory};
use datafusion::execution::TaskContext;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;

use super::backoff::Backoff;
use super::local::LocalFiles;
use super::metrics::ScanMetrics;
use super::scan::ParquetScan;
use crate::column::chunk_bytes;
use crate::device::{CORES, Gpu};

/// While one task waits for the device, another has its core.
pub const TASKS_PER_CORE: usize = 2;
/// A row group that is cut into several chunks has its dictionaries decompressed for each. With this
/// many times an uploaded chunk's bytes, a usual one is not.
const BYTES_FACTOR: usize = 2;
/// A device runs few kernels at once, and a block decodes each page. So it takes chunks this many
/// times larger again to fill one, which they are if its memory holds so many of them.
const LARGE_FACTOR: usize = 4;
const LARGE_CHUNKS_PER_BUDGET: usize = 64;
/// For each row of an uploaded chunk. The cores decompress this much ZSTD sooner than the device does
/// any amount.
const HOST_ZSTD_BYTES_PER_ROW: usize = 16;

#[derive(derive_more::Debug)]
#[debug("{scan:?}")]
pub struct ScanContext {
    pub scan: Arc<ParquetScan>,
    pub gpu: Gpu,
    pub task: Arc<TaskContext>,
    pub local: Option<LocalFiles>,
    pub metrics: ScanMetrics,
    pub row_filter: Backoff,
    /// Of one chunk, with the memory that decoding it takes.
    pub max_rows: usize,
    pub max_bytes: usize,
    /// Of the columns of one chunk that the CPU decodes, and of two of the device's largest pages.
    pub small_bytes: usize,
    /// Of one chunk's pages.
    pub host_zstd_bytes: usize,
}

impl ScanContext {
    pub fn new(scan: Arc<ParquetScan>, gpu: &Gpu, task: &Arc<TaskContext>) -> Self {
        let (metrics, properties) = (ScanMetrics::new(scan.source.metrics()), gpu.properties());
        let max_rows = properties.buffer_rows;
        let small_bytes = chunk_bytes((BYTES_FACTOR * properties.chunk_rows).min(max_rows));
        let max_bytes = (gpu.budget().capacity() / LARGE_CHUNKS_PER_BUDGET)
            .clamp(small_bytes, LARGE_FACTOR * small_bytes);
        let host_zstd_bytes = HOST_ZSTD_BYTES_PER_ROW * properties.chunk_rows;
        let (local, gpu, task) = (LocalFiles::of(&scan, task), gpu.clone(), Arc::clone(task));
        let row_filter = Backoff::new(TASKS_PER_CORE * *CORES);
        Self {
            scan,
            gpu,
            task,
            local,
            metrics,
            row_filter,
            max_rows,
            max_bytes,
            small_bytes,
            host_zstd_bytes,
        }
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
