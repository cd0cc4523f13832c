//! Holds back a statement's files until it has succeeded. DataFusion closes them even when it fails
//! half way, which would put some of the new rows in place of all the old.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::execution::TaskContext;
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use parking_lot::Mutex;
use url::Url;

const COMMITS_AT_ONCE: usize = 16;

/// A file has neither until it is committed.
const NO_VERSION: PutResult = PutResult { e_tag: None, version: None };

type Store = Arc<dyn ObjectStore>;

/// The step that would make each file visible. Dropping them leaves the old files as they were.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("PendingFiles")]
pub struct PendingFiles(Arc<Mutex<Vec<BoxFuture<'static, Result<PutResult>>>>>);

impl PendingFiles {
    /// The same task, but what it writes waits for [`Self::commit`].
    pub fn hold(&self, task: TaskContext) -> datafusion::common::Result<TaskContext> {
        let runtime = task.runtime_env();
        let inner = Arc::clone(&runtime.object_store_registry);
        let runtime = RuntimeEnvBuilder::from_runtime_env(&runtime)
            .with_object_store_registry(Arc::new(Holding { inner, files: self.clone() }));
        Ok(task.with_runtime(runtime.build_arc()?))
    }

    pub async fn commit(self) -> Result<()> {
        let steps = mem::take(&mut *self.0.lock());
        let commits = stream::iter(steps).buffer_unordered(COMMITS_AT_ONCE).boxed();
        commits.map_ok(drop).try_collect().await
    }

    fn add(&self, step: impl Future<Output = Result<PutResult>> + Send + 'static) -> PutResult {
        self.0.lock().push(step.boxed());
        NO_VERSION
    }
}

/// A registry, a store or an upload whose writes wait in `files`.
#[derive(Debug, derive_more::Display)]
#[display("{inner}")]
struct Holding<T> {
    inner: T,
    files: PendingFiles,
}

impl ObjectStoreRegistry for Holding<Arc<dyn ObjectStoreRegistry>> {
    fn register_store(&self, url: &Url, store: Store) -> Option<Store> {
        self.inner.register_store(url, store)
    }

    fn get_store(&self, url: &Url) -> datafusion::common::Result<Store> {
        Ok(Arc::new(Holding { inner: self.inner.get_store(url)?, files: self.files.clone() }))
    }
}

#[async_trait]
impl ObjectStore for Holding<Store> {
    async fn put_opts(&self, to: &Path, data: PutPayload, opts: PutOptions) -> Result<PutResult> {
        let (store, to) = (Arc::clone(&self.inner), to.clone());
        Ok(self.files.add(async move { store.put_opts(&to, data, opts).await }))
    }

    async fn put_multipart_opts(
        &self,
        to: &Path,
        opts: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let upload = self.inner.put_multipart_opts(to, opts).await?;
        Ok(Box::new(Holding { inner: Some(upload), files: self.files.clone() }))
    }

    async fn get_opts(&self, path: &Path, opts: GetOptions) -> Result<GetResult> {
        self.inner.get_opts(path, opts).await
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.inner.get_ranges(path, ranges).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.inner.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, opts: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, opts).await
    }
}

/// Its parts are written as they come, so a large file does not wait in memory.
#[async_trait]
impl MultipartUpload for Holding<Option<Box<dyn MultipartUpload>>> {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.inner.as_mut().expect("no part follows an upload's end").put_part(data)
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let mut upload = self.inner.take().expect("an upload ends once");
        Ok(self.files.add(async move { upload.complete().await }))
    }

    async fn abort(&mut self) -> Result<()> {
        let Some(mut upload) = self.inner.take() else { return Ok(()) };
        upload.abort().await
    }
}
