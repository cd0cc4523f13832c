//! `cache_on_gpu`, and the session's other methods for cached tables.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, DataFusionError, Result, TableReference, plan_datafusion_err};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{DataFrame, SessionContext};

use super::host_copy::HostCopy;
use super::load::load;
use super::session_gpu::SessionGpu;
use super::table::ResidentTable;
use crate::operators::{GpuConfig, GpuMode};
use crate::runtime::{GpuKernels, fixed_kernels, task_failed};

/// Keeps a session's tables on its GPU, so that queries need not upload them.
///
/// ```
/// # use datafusion::execution::SessionStateBuilder;
/// # use datafusion::prelude::SessionContext;
/// use datafusion_cuda::{Gpu, GpuCacheExt, GpuExt};
///
/// # async fn example() -> datafusion::error::Result<()> {
/// let state = SessionStateBuilder::new().with_default_features().with_gpu(Gpu::open(0).ok());
/// let ctx = SessionContext::new_with_state(state.build());
/// ctx.sql("CREATE TABLE sales (shop INT, amount BIGINT) AS VALUES (1, 20), (1, 5)").await?;
/// ctx.cache_on_gpu("sales").await?;
/// ctx.sql("SELECT shop, sum(amount) FROM sales GROUP BY shop").await?.show().await?;
/// # Ok(())
/// # }
/// ```
#[async_trait]
pub trait GpuCacheExt: sealed::Sealed {
    /// Loads a table or view onto the GPU, and puts that snapshot under its name. Writes to the
    /// name fail until it is uncached.
    ///
    /// Caching a cached name loads it again from its source, beside the old snapshot, which
    /// running queries keep. After an error, such as a table that does not fit, the name means
    /// what it did before. After `with_gpu(None)` this does nothing, and returns `None`.
    async fn cache_on_gpu(
        &self,
        name: impl Into<TableReference> + Send,
    ) -> Result<Option<Arc<ResidentTable>>>;

    /// As [`cache_on_gpu`](Self::cache_on_gpu), with the rows of `frame`: some of a table's
    /// columns, say. A table that has the name already is set aside until the name is uncached.
    async fn cache_dataframe_on_gpu(
        &self,
        name: impl Into<TableReference> + Send,
        frame: DataFrame,
    ) -> Result<Option<Arc<ResidentTable>>>;

    /// The cached tables in all the session's catalogs, in the order of their full names.
    async fn cached_on_gpu(&self) -> Result<Vec<(TableReference, Arc<ResidentTable>)>>;

    /// Gives the name back to the table that had it, or removes it if none did. Returns false,
    /// and changes nothing, if the table is not cached.
    async fn uncache_from_gpu(&self, name: impl Into<TableReference> + Send) -> Result<bool>;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::SessionContext {}
}

#[async_trait]
impl GpuCacheExt for SessionContext {
    async fn cache_on_gpu(
        &self,
        name: impl Into<TableReference> + Send,
    ) -> Result<Option<Arc<ResidentTable>>> {
        let name = name.into();
        let table = self.table_provider(name.clone()).await?;
        let source = as_resident(&table).map_or(table, |cached| Arc::clone(&cached.source));
        cache(self, name, self.state(), source).await
    }

    async fn cache_dataframe_on_gpu(
        &self,
        name: impl Into<TableReference> + Send,
        frame: DataFrame,
    ) -> Result<Option<Arc<ResidentTable>>> {
        let name = name.into();
        let (state, mut plan) = frame.into_parts();
        // Two tables' columns may share a name in a DataFrame, but not in a table.
        DFSchema::try_from_qualified_schema(name.clone(), plan.schema().as_arrow())?;
        if self.table_exist(name.clone())?
            && let Some(replaced) = as_resident(&self.table_provider(name.clone()).await?)
        {
            plan = read_source_instead(plan, &replaced)?;
        }
        let source = DataFrame::new(state.clone(), plan).into_view();
        cache(self, name, state, source).await
    }

    async fn cached_on_gpu(&self) -> Result<Vec<(TableReference, Arc<ResidentTable>)>> {
        let mut cached = Vec::new();
        for catalog_name in self.catalog_names() {
            let Some(catalog) = self.catalog(&catalog_name) else { continue };
            for schema_name in catalog.schema_names() {
                let Some(schema) = catalog.schema(&schema_name) else { continue };
                for name in schema.table_names() {
                    let table = schema.table(&name).await?;
                    let name = TableReference::full(&*catalog_name, &*schema_name, name);
                    cached.extend(table.as_ref().and_then(as_resident).map(|table| (name, table)));
                }
            }
        }
        cached.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(cached)
    }

    async fn uncache_from_gpu(&self, name: impl Into<TableReference> + Send) -> Result<bool> {
        let name = name.into();
        let Some(cached) = as_resident(&self.table_provider(name.clone()).await?) else {
            return Ok(false);
        };
        self.deregister_table(name.clone())?;
        if let Some(original) = &cached.original {
            register_or_restore(self, name, Arc::clone(original), Some(cached.clone()))?;
        }
        Ok(true)
    }
}

pub fn as_resident(table: &Arc<dyn TableProvider>) -> Option<Arc<ResidentTable>> {
    (Arc::clone(table) as Arc<dyn Any + Send + Sync>).downcast().ok()
}

/// A snapshot that read the one it replaces would keep it alive, and could never be refreshed.
fn read_source_instead(plan: LogicalPlan, replaced: &Arc<ResidentTable>) -> Result<LogicalPlan> {
    let is_replaced =
        |table| as_resident(&table).is_some_and(|table| Arc::ptr_eq(&table, replaced));
    let redirected = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::TableScan(mut scan)
            if source_as_provider(&scan.source).is_ok_and(is_replaced) =>
        {
            scan.source = provider_as_source(Arc::clone(&replaced.source));
            Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(redirected?.data)
}

async fn cache(
    ctx: &SessionContext,
    name: TableReference,
    state: SessionState,
    source: Arc<dyn TableProvider>,
) -> Result<Option<Arc<ResidentTable>>> {
    let session_gpu = ctx.copied_config().get_extension::<SessionGpu>().ok_or_else(|| {
        plan_datafusion_err!("'{name}' was not cached: build the session with with_gpu")
    })?;
    let Some(gpu) = &session_gpu.0 else {
        log::info!("'{name}' was not cached: the session has no GPU");
        return Ok(None);
    };
    let scan =
        LogicalPlanBuilder::scan(name.clone(), provider_as_source(Arc::clone(&source)), None);
    // A query of a cached table cannot run on the CPU until they are ready.
    let (config, task) = (GpuConfig::of(state.config_options()), state.task_ctx());
    let needs_kernels = config.kernels != GpuKernels::Compiled;
    if needs_kernels {
        gpu.prepare_modules_in_background(fixed_kernels(gpu));
    }
    let (snapshot, batches) =
        load(gpu, state, &scan?.build()?).await.map_err(|error| explain(&name, error))?;
    let gpu = gpu.clone();
    let compile = move || gpu.prepare_modules(&fixed_kernels(&gpu)).map(drop);
    if needs_kernels
        && let Err(error) = SpawnedTask::spawn_blocking(compile).await.map_err(task_failed)?
    {
        log::warn!("each query will wait for its own kernels: {error}");
    }
    let host_copy = match config.mode {
        GpuMode::Auto => {
            HostCopy::of(&snapshot, batches, task).await.map_err(|it| explain(&name, it))?
        }
        _ => None,
    };

    let previous = ctx.deregister_table(name.clone())?;
    let original = match previous.as_ref().and_then(as_resident) {
        Some(cached) => cached.original.clone(),
        None => previous.clone(),
    };
    let plans = Default::default();
    let table = Arc::new(ResidentTable { snapshot, host_copy, source, original, plans });
    register_or_restore(ctx, name, table.clone(), previous)?;
    Ok(Some(table))
}

/// DataFusion cannot replace a table in one step, so `previous` is deregistered already.
fn register_or_restore(
    ctx: &SessionContext,
    name: TableReference,
    table: Arc<dyn TableProvider>,
    previous: Option<Arc<dyn TableProvider>>,
) -> Result<()> {
    let registered = ctx.register_table(name.clone(), table);
    if let (Err(_), Some(previous)) = (&registered, previous) {
        ctx.register_table(name, previous)?;
    }
    registered.map(drop)
}

fn explain(name: &TableReference, error: DataFusionError) -> DataFusionError {
    match error {
        DataFusionError::ResourcesExhausted(cause) => DataFusionError::ResourcesExhausted(format!(
            "'{name}' does not fit, and was not cached: {cause}. \
             Cache fewer columns or rows, or uncache another table"
        )),
        error => error.context(format!("'{name}' was not cached on the GPU")),
    }
}
