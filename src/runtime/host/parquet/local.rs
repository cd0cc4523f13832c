//! Reads local files straight into pinned memory. A reader factory returns memory of its own, and to
//! copy from that would take as long again.

use std::io::Write;
use std::mem;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::execution::TaskContext;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::object_store::path::Path;
use datafusion::object_store::{GetResultPayload, ObjectStore, ObjectStoreExt};
use futures::{StreamExt, stream};
use rayon::ThreadPool;
use tokio::sync::oneshot;

use super::scan::ParquetScan;
use crate::device::{Gpu, MAX_POOLED_BYTES, Staging, thread_pool};

/// With more reads at once than cores, the first would end no sooner than the last. A semaphore would
/// not do: a task that holds a permit may be on a runtime that no one drives.
static READERS: LazyLock<ThreadPool> = LazyLock::new(|| thread_pool("read"));

/// A buffer has up to this many bytes, unless one range is longer.
const BUFFER_BYTES: usize = 4 << 20;
const FILES_PER_BUFFER: usize = 8;
/// Each holds a file open.
const BUFFERS_AT_ONCE: usize = 8;

type FileRange<'a> = (&'a Path, Range<u64>);

pub struct LocalFiles {
    store: Arc<dyn ObjectStore>,
}

impl LocalFiles {
    /// `None` unless the scan's reader factory would only pass each read to the local file system.
    pub fn of(scan: &ParquetScan, task: &TaskContext) -> Option<Self> {
        let url = &scan.config.object_store_url;
        let is_local = *url == ObjectStoreUrl::local_filesystem();
        let store = is_local.then(|| task.runtime_env().object_store(url))?.ok()?;
        let factory = scan.source.parquet_file_reader_factory();
        let is_plain = factory.is_none_or(|it| is_stock_factory(it.as_ref(), store.as_ref()));
        is_plain.then_some(Self { store })
    }

    /// All the ranges, end to end, in buffers that are read side by side. `None` leaves them to the
    /// reader factory, which also says what is wrong with a file.
    pub async fn read(&self, gpu: &Gpu, mut ranges: &[FileRange<'_>]) -> Option<Vec<Bytes>> {
        if ranges.iter().any(|(_, range)| length(range) > MAX_POOLED_BYTES) {
            return None;
        }
        let mut reads = Vec::new();
        while let [first, ..] = ranges {
            let (mut bytes, mut files, mut path) = (0, 1, first.0);
            let fitting = ranges.iter().take_while(|(next, range)| {
                bytes += length(range);
                files += usize::from(mem::replace(&mut path, next) != *next);
                bytes <= BUFFER_BYTES && files <= FILES_PER_BUFFER
            });
            let own = ranges.split_off(..fitting.count().max(1))?;
            reads.push(self.read_buffer(gpu, own));
        }
        stream::iter(reads)
            .buffered(BUFFERS_AT_ONCE)
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .collect()
    }

    async fn read_buffer(&self, gpu: &Gpu, ranges: &[FileRange<'_>]) -> Option<Bytes> {
        let total = ranges.iter().map(|(_, range)| length(range)).sum();
        let mut staging = Staging::empty(gpu);
        for same_file in ranges.chunk_by(|a, b| a.0 == b.0) {
            let payload = self.store.get(same_file[0].0).await.ok()?.payload;
            let GetResultPayload::File(file, _) = payload else { return None };
            let ranges = Vec::from_iter(same_file.iter().map(|(_, range)| range.clone()));
            let read = move || {
                staging.ensure_capacity(total).ok()?;
                for range in ranges {
                    file.read_exact_at(staging.extend(length(&range)).ok()?, range.start).ok()?;
                }
                Some(staging)
            };
            let (done, job) = oneshot::channel();
            READERS.spawn(move || {
                if !done.is_closed() {
                    done.send(read()).ok();
                }
            });
            staging = job.await.ok()??;
        }
        Some(Bytes::from_owner(staging))
    }
}

fn length(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}

/// A factory cannot be downcast, so this goes by the start of what it prints. The rest is its cache.
fn is_stock_factory(factory: &dyn ParquetFileReaderFactory, store: &dyn ObjectStore) -> bool {
    let expected = format!("CachedParquetFileReaderFactory {{ store: {store:?}, ");
    let mut start = vec![0; expected.len()];
    _ = write!(start.as_mut_slice(), "{factory:?}");
    start == expected.as_bytes()
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::Schema;
    use datafusion::datasource::physical_plan::parquet::CachedParquetFileReaderFactory;
    use datafusion::datasource::physical_plan::{FileScanConfigBuilder, ParquetSource};
    use datafusion::object_store::memory::InMemory;

    use super::*;

    #[test]
    fn only_a_factory_of_the_sessions_own_local_store_is_bypassed() {
        let (task, url) = (TaskContext::default(), ObjectStoreUrl::local_filesystem());
        let runtime = task.runtime_env();
        let is_bypassed = |store| {
            let cache = runtime.cache_manager.get_file_metadata_cache();
            let factory = Arc::new(CachedParquetFileReaderFactory::new(store, cache));
            let source = ParquetSource::new(Arc::new(Schema::empty()));
            let source = Arc::new(source.with_parquet_file_reader_factory(factory));
            let scan = ParquetScan::new(&FileScanConfigBuilder::new(url.clone(), source).build());
            LocalFiles::of(&scan.unwrap(), &task).is_some()
        };
        assert!(is_bypassed(runtime.object_store(&url).unwrap()));
        assert!(!is_bypassed(Arc::new(InMemory::new())));
    }
}
