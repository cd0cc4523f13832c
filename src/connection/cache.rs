//! `CACHE TABLE` and `UNCACHE TABLE`. With no GPU in use they work on host memory, so that a script
//! means the same on any machine.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::{DFSchema, Result, TableReference, plan_err};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::collect_partitioned;
use datafusion::prelude::{DataFrame, SessionContext};

use crate::operators::{GpuConfig, GpuMode, PlanRef};
use crate::session::{GpuCacheExt, SessionGpu, as_resident};

type Table = Arc<dyn TableProvider>;

/// Caches `rows` under the name, or else the table that has it.
pub async fn cache(
    ctx: &SessionContext,
    name: TableReference,
    rows: Option<DataFrame>,
) -> Result<()> {
    let config = ctx.copied_config();
    let has_gpu = config.get_extension::<SessionGpu>().is_some_and(|gpu| gpu.0.is_some());
    match rows {
        _ if !has_gpu || GpuConfig::of(config.options()).mode == GpuMode::Off => {
            cache_on_host(ctx, name, rows).await
        }
        Some(rows) => ctx.cache_dataframe_on_gpu(name, rows).await.map(drop),
        None => ctx.cache_on_gpu(name).await.map(drop),
    }
}

async fn cache_on_host(
    ctx: &SessionContext,
    name: TableReference,
    rows: Option<DataFrame>,
) -> Result<()> {
    let previous = ctx.table_provider(name.clone()).await.ok();
    let cached = previous.as_ref().and_then(|table| table.downcast_ref::<HostSnapshot>());
    let source = match (rows, cached) {
        (Some(rows), _) => rows.into_view(),
        (None, Some(cached)) => Arc::clone(&cached.source),
        (None, None) => ctx.table_provider(name.clone()).await?,
    };
    let original = cached.map_or_else(|| previous.clone(), |cached| cached.original.clone());
    // Two tables' columns may share a name in a query, but not in a table.
    DFSchema::try_from_qualified_schema(name.clone(), &source.schema())?;
    let rows = in_memory(ctx.read_table(Arc::clone(&source))?).await?;
    swap(ctx, name, Arc::new(HostSnapshot { rows, source, original }))
}

pub async fn in_memory(rows: DataFrame) -> Result<Table> {
    let task = Arc::new(rows.task_ctx());
    let plan = rows.create_physical_plan().await?;
    Ok(Arc::new(MemTable::try_new(plan.schema(), collect_partitioned(plan, task).await?)?))
}

pub async fn uncache(ctx: &SessionContext, name: TableReference) -> Result<()> {
    let table = ctx.table_provider(name.clone()).await?;
    match table.downcast_ref::<HostSnapshot>().map(|cached| cached.original.clone()) {
        Some(Some(original)) => swap(ctx, name, original),
        Some(None) => ctx.deregister_table(name).map(drop),
        None => ctx.uncache_from_gpu(name).await.map(drop),
    }
}

/// The table that gets its name back when `cached` is uncached.
pub fn set_aside_by(cached: &Table) -> Option<Table> {
    source_and_original(cached)?.1
}

/// The same, if that is the very table that it is a snapshot of.
pub fn whole_source(cached: &Table) -> Option<Table> {
    let (source, original) = source_and_original(cached)?;
    original.filter(|original| Arc::ptr_eq(original, &source))
}

fn source_and_original(cached: &Table) -> Option<(Table, Option<Table>)> {
    match cached.downcast_ref::<HostSnapshot>() {
        Some(on_host) => Some((Arc::clone(&on_host.source), on_host.original.clone())),
        None => as_resident(cached).map(|it| (Arc::clone(&it.source), it.original.clone())),
    }
}

pub fn swap(ctx: &SessionContext, name: TableReference, table: Table) -> Result<()> {
    ctx.deregister_table(name.clone())?;
    ctx.register_table(name, table).map(drop)
}

/// What a [`ResidentTable`](crate::ResidentTable) is on a GPU.
#[derive(Debug)]
struct HostSnapshot {
    rows: Table,
    /// What a refresh reads.
    source: Table,
    /// What had the name before, and gets it back.
    original: Option<Table>,
}

fn refuse_write() -> Result<PlanRef> {
    plan_err!("the table is cached, as a read-only snapshot. Run UNCACHE TABLE first")
}

#[async_trait]
impl TableProvider for HostSnapshot {
    fn schema(&self) -> SchemaRef {
        self.rows.schema()
    }

    fn table_type(&self) -> TableType {
        self.original.as_ref().map_or(TableType::Base, |original| original.table_type())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<PlanRef> {
        self.rows.scan(state, projection, filters, limit).await
    }

    async fn insert_into(&self, _: &dyn Session, _: PlanRef, _: InsertOp) -> Result<PlanRef> {
        refuse_write()
    }

    async fn delete_from(&self, _: &dyn Session, _: Vec<Expr>) -> Result<PlanRef> {
        refuse_write()
    }

    async fn update(
        &self,
        _: &dyn Session,
        _: Vec<(String, Expr)>,
        _: Vec<Expr>,
    ) -> Result<PlanRef> {
        refuse_write()
    }
}
