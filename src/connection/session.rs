//! The connection itself: its tables, and what each kind of statement does.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::MemTable;
use datafusion::common::{TableReference, plan_datafusion_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::prelude::{DataFrame, SessionContext};

use super::cache;
use super::catalog::Catalog;
use super::error::{Error, Result};
use super::query::{Origin, Query};
use super::sql::{Action, Sql, Statement, is_query};
use super::summarize::summarize;
use crate::device::Gpu;
use crate::files::{FileOptions, FileSource, RefuseTextOrder, Stores, check_credentials};
use crate::session::GpuSessionStateBuilder;
use crate::strict;

/// A session, with its tables. Clones share them, and may be used from several threads at once.
///
/// Names that are given to its methods are folded to lower case, as SQL folds unquoted ones. For the
/// deepest statements, the runtime's threads need [`strict::STACK_BYTES`] of stack.
#[derive(Clone)]
pub struct Connection {
    catalog: Arc<Catalog>,
    file_options: FileOptions,
}

impl Connection {
    /// With the default settings. With `None`, everything runs on the CPU.
    pub fn new(gpu: impl Into<Option<Gpu>>) -> Self {
        let builder = SessionStateBuilder::new().with_default_features();
        Self::from_builder(GpuSessionStateBuilder { builder, gpu: gpu.into(), cluster: None })
    }

    /// With settings, functions or workers of your own. It makes the session strict.
    pub fn from_builder(own: GpuSessionStateBuilder) -> Self {
        let text_order = Arc::new(RefuseTextOrder::default());
        let mut builder = strict::configure(own.builder).with_analyzer_rule(text_order.clone());
        builder.config().get_or_insert_default().options_mut().catalog.information_schema = true;
        builder.runtime_env().get_or_insert_with(|| {
            // A remembered listing would hide the files that a folder gains.
            let runtime = RuntimeEnvBuilder::new().with_object_list_cache_limit(0);
            let runtime = runtime.with_object_store_registry(Arc::new(Stores::default()));
            runtime.build_arc().expect("the default runtime touches no file")
        });
        let ctx = SessionContext::new_with_state(GpuSessionStateBuilder { builder, ..own }.build());
        Self {
            catalog: Arc::new(Catalog::new(ctx, text_order)),
            file_options: FileOptions::default(),
        }
    }

    /// The same session, in which files that are registered or named by a statement are read with
    /// these options.
    pub fn with_file_options(&self, file_options: FileOptions) -> Self {
        Self { file_options, ..self.clone() }
    }

    /// DataFusion's own interface to the session.
    pub fn context(&self) -> &SessionContext {
        &self.catalog.ctx
    }

    /// Makes a table of a file, a folder or a pattern, which may be a URL. It replaces any table of
    /// that name.
    pub async fn register_files(&self, name: &str, path: impl AsRef<Path>) -> Result<()> {
        let source = FileSource::new(path.as_ref(), &self.file_options);
        self.catalog.add_files(&name.to_lowercase(), source).await
    }

    /// Makes a table of each data file or folder in `dir`, named by its stem. Each is read when a
    /// statement first names it.
    pub fn register_dir(&self, dir: impl AsRef<Path>) -> Result<()> {
        self.catalog.add_dir(dir.as_ref(), &self.file_options)
    }

    /// Makes a table of these batches, which are not copied. It replaces any table of that name.
    pub fn register_batches(
        &self,
        name: &str,
        schema: SchemaRef,
        batches: &[RecordBatch],
    ) -> Result<()> {
        let config = self.context().copied_config();
        // As in DataFusion, a small table is one partition, and so keeps its order.
        let bytes: usize = batches.iter().map(RecordBatch::get_array_memory_size).sum();
        let is_small = bytes < config.options().optimizer.repartition_file_min_size;
        let count = if is_small { 1 } else { config.target_partitions() };
        let table = MemTable::try_new(schema, partitioned(batches, count))?;
        self.catalog.replace(&name.to_lowercase(), Arc::new(table))
    }

    /// Those of the default schema, in order.
    pub fn table_names(&self) -> Result<Vec<String>> {
        self.catalog.table_names()
    }

    /// As `CACHE TABLE`.
    pub async fn cache(&self, name: &str) -> Result<()> {
        let name = name.to_lowercase();
        let (words, table) = (HashSet::from([name.clone()]), TableReference::bare(name));
        let mut origin = Origin::new(&self.catalog, None);
        let cached = self.cache_table(table, &words, &mut origin).await;
        origin.explain(cached).await
    }

    /// As `UNCACHE TABLE`.
    pub async fn uncache(&self, name: &str) -> Result<()> {
        Ok(cache::uncache(self.context(), TableReference::bare(name.to_lowercase())).await?)
    }

    /// What the user should hear about the files that have been read since the last call, such as
    /// that rows of totals were left out.
    pub fn take_warnings(&self) -> Vec<String> {
        self.catalog.take_warnings()
    }

    /// Plans a query, or runs any other statement.
    pub async fn run(&self, statement: Statement) -> Result<Query> {
        let mut origin = Origin::new(&self.catalog, statement.place);
        let outcome = Box::pin(self.act(statement, &mut origin)).await;
        origin.explain(outcome).await
    }

    async fn act(&self, statement: Statement, origin: &mut Origin) -> Result<Query> {
        let (ctx, Statement { action, words, parameters, .. }) = (self.context(), statement);
        self.catalog.read_entries(&words.folded).await?;
        let plan = |sql: Sql| sql.plan(&self.catalog, &self.file_options, &words, &parameters);
        match action {
            Action::Run(sql) => return self.run_plan(plan(sql).await?, origin).await,
            Action::Summarize(sql) => {
                let rows = self.frame(plan(sql).await?, origin)?;
                return Query::of_batch(summarize(rows).await?, origin);
            }
            Action::ExplainSummary(sql) => {
                let query = Query::lazy(self.frame(plan(sql).await?, origin)?, origin);
                return Query::of_batch(query.summary().await?, origin);
            }
            Action::Cache(name, Some(sql)) => {
                let rows = self.frame(plan(sql).await?, origin)?;
                cache::cache(ctx, name, Some(rows)).await?;
            }
            Action::Cache(name, None) => self.cache_table(name, &words.folded, origin).await?,
            Action::Uncache { name, if_exists } => {
                if !if_exists || ctx.table_exist(name.clone())? {
                    cache::uncache(ctx, name).await?;
                }
            }
        }
        Query::empty(origin)
    }

    fn frame(&self, plan: LogicalPlan, origin: &mut Origin) -> Result<DataFrame> {
        origin.add_tables_of(&plan)?;
        Ok(DataFrame::new(self.context().state(), plan))
    }

    async fn cache_table(
        &self,
        name: TableReference,
        words: &HashSet<String>,
        origin: &mut Origin,
    ) -> Result<()> {
        self.catalog.read_entries(words).await?;
        self.catalog.refresh(&name, &HashSet::new()).await?;
        if let Some(source) =
            cache::whole_source(&self.context().table_provider(name.clone()).await?)
        {
            self.catalog.reopen_if_changed(name.table(), &source).await?;
        }
        origin.add_tables_of(self.context().table(name.clone()).await?.logical_plan())?;
        Ok(cache::cache(self.context(), name, None).await?)
    }

    async fn run_plan(&self, mut plan: LogicalPlan, origin: &mut Origin) -> Result<Query> {
        use LogicalPlan::Ddl;
        let ctx = self.context();
        origin.add_tables_of(&plan)?;
        check_destination(&plan)?;
        // DataFusion drops the old table first, and so loses it if the new one fails or is cancelled.
        match &mut plan {
            Ddl(DdlStatement::CreateMemoryTable(create)) if create.or_replace => {
                let rows = DataFrame::new(ctx.state(), create.input.as_ref().clone());
                let rows = ctx.read_table(cache::in_memory(rows).await?)?;
                create.input = Arc::new(rows.into_unoptimized_plan());
            }
            Ddl(DdlStatement::CreateExternalTable(create))
                if create.or_replace && !create.temporary =>
            {
                let format = create.file_type.to_uppercase();
                let unknown = || plan_datafusion_err!("there is no format {format}");
                let factory = ctx.table_factory(&format).ok_or_else(unknown)?;
                cache::swap(ctx, create.name.clone(), factory.create(&ctx.state(), create).await?)?;
                return Query::empty(origin);
            }
            _ => {}
        }
        let frame = ctx.execute_logical_plan(plan).await?;
        match is_query(frame.logical_plan()) {
            true => Ok(Query::lazy(frame, origin)),
            false => Query::eager(frame, origin).await,
        }
    }
}

/// `EXPLAIN` shows the URL of a `COPY` without connecting to it, which is when others are checked.
fn check_destination(plan: &LogicalPlan) -> Result<()> {
    match plan {
        LogicalPlan::Copy(copy) => check_credentials(copy.output_url.as_ref()).map_err(Error::file),
        LogicalPlan::Explain(explain) => check_destination(&explain.plan),
        LogicalPlan::Analyze(analyze) => check_destination(&analyze.input),
        _ => Ok(()),
    }
}

/// Slices the batches into runs of about the same number of rows.
fn partitioned(batches: &[RecordBatch], count: usize) -> Vec<Vec<RecordBatch>> {
    let length = batches.iter().map(RecordBatch::num_rows).sum::<usize>().div_ceil(count);
    let (mut partitions, mut row) = (vec![Vec::new(); count], 0);
    for batch in batches {
        let mut start = 0;
        while start < batch.num_rows() {
            let rows = (batch.num_rows() - start).min(length - row % length);
            partitions[row / length].push(batch.slice(start, rows));
            (start, row) = (start + rows, row + rows);
        }
    }
    partitions
}
