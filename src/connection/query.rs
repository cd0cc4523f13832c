//! What a statement gives: a query that has yet to run, or the result of anything else.

use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::MemTable;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::file_format::format_as_file_type;
use datafusion::datasource::file_format::parquet::ParquetFormatFactory;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::DataFrame;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};

use super::catalog::Catalog;
use super::error::{Error, Place, Result};
use super::plan_summary::summary;
use crate::files::{PendingFiles, check_credentials, location};
use crate::operators::CpuReason;
use crate::session::plan_with_cpu_reasons;

/// A statement's rows. A query runs each time that they are read. Any other statement has run
/// already, and this holds its result.
#[derive(Clone)]
pub struct Query {
    frame: DataFrame,
    origin: Origin,
    /// If it has run already.
    cpu_reasons: Option<Vec<CpuReason>>,
}

/// What is needed to say where an error came from.
#[derive(Clone)]
pub(super) struct Origin {
    catalog: Arc<Catalog>,
    tables: Vec<String>,
    place: Option<Place>,
}

impl Origin {
    pub fn new(catalog: &Arc<Catalog>, place: Option<Place>) -> Self {
        Self { catalog: Arc::clone(catalog), tables: Vec::new(), place }
    }

    pub fn add_tables_of(&mut self, plan: &LogicalPlan) -> Result<()> {
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node
                && !self.tables.iter().any(|known| known == scan.table_name.table())
            {
                self.tables.push(scan.table_name.table().into());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(())
    }

    pub async fn explain<T>(&self, outcome: Result<T, impl Into<Error>>) -> Result<T> {
        match outcome.map_err(Into::into) {
            Err(error) => Err(self.catalog.blame(error, &self.tables).await.at(self.place)),
            done => done,
        }
    }
}

impl Query {
    pub(super) fn lazy(frame: DataFrame, origin: &Origin) -> Self {
        Self { frame, origin: origin.clone(), cpu_reasons: None }
    }

    pub(super) fn done(
        schema: SchemaRef,
        batches: Vec<RecordBatch>,
        origin: &Origin,
    ) -> Result<Self> {
        let rows = Arc::new(MemTable::try_new(schema, vec![batches])?);
        let frame = origin.catalog.ctx.read_table(rows)?;
        Ok(Self { frame, origin: origin.clone(), cpu_reasons: Some(Vec::new()) })
    }

    pub(super) fn of_batch(batch: RecordBatch, origin: &Origin) -> Result<Self> {
        Self::done(batch.schema(), vec![batch], origin)
    }

    pub(super) fn empty(origin: &Origin) -> Result<Self> {
        Self::done(Arc::new(Schema::empty()), Vec::new(), origin)
    }

    /// Runs it now, once. If it fails, it writes no file.
    pub(super) async fn eager(frame: DataFrame, origin: &Origin) -> Result<Self> {
        let files = PendingFiles::default();
        let task = Arc::new(files.hold(frame.task_ctx())?);
        let (plan, reasons) = plan_with_cpu_reasons(frame).await?;
        let schema = plan.schema();
        let batches = execute_stream(plan, task)?.try_collect().await?;
        files.commit().await.map_err(DataFusionError::from)?;
        Ok(Self { cpu_reasons: Some(reasons), ..Self::done(schema, batches, origin)? })
    }

    /// Plans it, and starts to run it. Dropping the rows cancels it.
    pub async fn execute(&self) -> Result<Rows> {
        let task = Arc::new(self.frame.task_ctx());
        let planned = plan_with_cpu_reasons(self.frame.clone()).await;
        let (plan, reasons) = self.origin.explain(planned).await?;
        let batches = self.origin.explain(execute_stream(plan, task)).await?;
        let (schema, origin) = (batches.schema(), Arc::new(self.origin.clone()));
        let batches = batches.then(move |batch| {
            let origin = Arc::clone(&origin);
            async move { origin.explain(batch).await }
        });
        let cpu_reasons = self.cpu_reasons.clone().unwrap_or(reasons);
        Ok(Rows { schema, batches: batches.boxed(), cpu_reasons })
    }

    /// Runs it to its end.
    pub async fn collect(&self) -> Result<Vec<RecordBatch>> {
        self.execute().await?.try_collect().await
    }

    /// The query of its first rows.
    pub fn limit(&self, rows: usize) -> Result<Self> {
        Ok(Self { frame: self.frame.clone().limit(0, Some(rows))?, ..self.clone() })
    }

    /// The result of `EXPLAIN SUMMARY`: each operator, where it would run, and why.
    pub(super) async fn summary(&self) -> Result<RecordBatch> {
        let (plan, reasons) = plan_with_cpu_reasons(self.frame.clone()).await?;
        Ok(summary(plan.as_ref(), &reasons)?)
    }

    /// Writes its rows as one file, in place of any at that path or URL. If it fails, that one stays.
    pub async fn write_parquet(&self, path: impl AsRef<Path>) -> Result<()> {
        let url = check_credentials(path.as_ref()).and_then(|()| location(path.as_ref()));
        let url = url.map_err(Error::file)?;
        if url.is_collection() {
            return Err(Error::file(anyhow::anyhow!("{url} is a folder. Name a file")));
        }
        let (state, rows) = self.frame.clone().into_parts();
        let format = format_as_file_type(Arc::new(ParquetFormatFactory::new()));
        let options = [("single_file_output".into(), "true".into())].into();
        let copy = LogicalPlanBuilder::copy_to(rows, url.to_string(), format, options, Vec::new())?;
        let written = Self::eager(DataFrame::new(state, copy.build()?), &self.origin).await;
        self.origin.explain(written.map(drop)).await
    }
}

/// The batches of a running [`Query`].
pub struct Rows {
    schema: SchemaRef,
    batches: BoxStream<'static, Result<RecordBatch>>,
    cpu_reasons: Vec<CpuReason>,
}

impl Rows {
    /// It has no fields if the statement gives no rows, as `CREATE` does.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// Why its joins, aggregates and windows on the CPU are there. For an `EXPLAIN`, they are those
    /// of the plan that it shows.
    pub fn cpu_reasons(&self) -> &[CpuReason] {
        &self.cpu_reasons
    }
}

impl Stream for Rows {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(cx)
    }
}
