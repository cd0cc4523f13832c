//! Finds or makes the eight tables, and puts them where the queries are to read them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::dataframe::DataFrameWriteOptions;
use datafusion::physical_plan::collect_partitioned;
use datafusion::prelude::SessionContext;
use indicatif::ProgressBar;
use tempfile::TempDir;

use super::Args;
use super::generate::{self, BATCH_ROWS, TABLES};
use super::queries::{self, Query};
use crate::tables;

const SUPPLIERS_PER_SCALE: f64 = 10_000.0;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Place {
    /// Arrow batches in ordinary memory, uploaded for each query
    Host,
    /// Parquet files, read for each query
    Parquet,
}

pub struct Data {
    pub place: Place,
    pub scale: f64,
    pub has_official_answers: bool,
    tables: Vec<Arc<dyn TableProvider>>,
    _scratch: Option<TempDir>,
}

impl Data {
    /// Registers the tables in `ctx`.
    pub async fn load(ctx: &SessionContext, args: &Args, progress: &ProgressBar) -> Result<Self> {
        let place =
            args.data.unwrap_or(if args.dir.is_some() { Place::Parquet } else { Place::Host });
        let needs_scratch =
            place == Place::Parquet && args.dir.is_none() && args.write_dir.is_none();
        let scratch = needs_scratch.then(TempDir::new).transpose()?;
        let write_dir = args.write_dir.as_deref().or(scratch.as_ref().map(TempDir::path));
        if let Some(dir) = write_dir {
            write_queries(dir, args.scale)
                .map_err(|e| anyhow!("cannot write in {}: {e}", dir.display()))?;
        }
        let files = args.dir.as_deref().map(find_tables).transpose()?;

        let mut tables = Vec::new();
        for (index, name) in TABLES.into_iter().enumerate() {
            progress.set_message(format!("loading {name}"));
            match &files {
                Some(files) => read(ctx, name, &files[index], place).await?,
                None => make(ctx, name, args.scale, write_dir, place).await?,
            }
            tables.push(ctx.table_provider(name).await?);
        }
        let scale = match files {
            Some(_) => {
                ctx.table("supplier").await?.count().await?.max(1) as f64 / SUPPLIERS_PER_SCALE
            }
            None => args.scale,
        };
        let has_official_answers = args.dir.is_none() && scale == 1.0;
        Ok(Self { place, scale, has_official_answers, tables, _scratch: scratch })
    }

    pub fn share_with(&self, ctx: SessionContext) -> Result<SessionContext> {
        for (name, table) in TABLES.into_iter().zip(&self.tables) {
            ctx.register_table(name, Arc::clone(table))?;
        }
        Ok(ctx)
    }
}

fn find_tables(dir: &Path) -> Result<Vec<PathBuf>> {
    fs::read_dir(dir).map_err(|error| tables::cannot_read(dir, error))?;
    let find = |name: &str| {
        [format!("{name}.parquet"), name.into()]
            .map(|n| dir.join(n))
            .into_iter()
            .find(|p| p.exists())
    };
    let missing: Vec<_> = TABLES.into_iter().filter(|name| find(name).is_none()).collect();
    if !missing.is_empty() {
        let (dir, missing) = (dir.display(), missing.join(", "));
        bail!("{dir} lacks {missing}: each table is a NAME.parquet file or a NAME folder");
    }
    Ok(TABLES.into_iter().filter_map(find).collect())
}

async fn read(ctx: &SessionContext, name: &str, path: &Path, place: Place) -> Result<()> {
    if place == Place::Parquet {
        return tables::register(ctx, name, path).await;
    }
    let loader =
        SessionContext::new_with_config(queries::session_config().with_batch_size(BATCH_ROWS));
    tables::register(&loader, name, path).await?;
    let scan = loader.table(name).await?.create_physical_plan().await?;
    let schema = scan.schema();
    let partitions = collect_partitioned(scan, loader.task_ctx()).await;
    let partitions = partitions.map_err(|error| tables::cannot_read(path, error))?;
    ctx.register_table(name, Arc::new(MemTable::try_new(schema, partitions)?))?;
    Ok(())
}

async fn make(
    ctx: &SessionContext,
    name: &str,
    scale: f64,
    write_dir: Option<&Path>,
    place: Place,
) -> Result<()> {
    let (schema, partitions) = generate::table(name, scale)?;
    let table = Arc::new(MemTable::try_new(schema, partitions)?);
    if let Some(dir) = write_dir {
        let path = dir.join(format!("{name}.parquet"));
        let options = DataFrameWriteOptions::new().with_single_file_output(true);
        ctx.read_table(table.clone())?
            .write_parquet(&tables::location(&path)?, options, None)
            .await?;
        if place == Place::Parquet {
            return tables::register(ctx, name, &path).await;
        }
    }
    ctx.register_table(name, table)?;
    Ok(())
}

/// Refuses to overwrite tables, which may be the user's own.
fn write_queries(dir: &Path, scale: f64) -> Result<()> {
    if let Some(name) = TABLES.iter().find(|name| dir.join(format!("{name}.parquet")).exists()) {
        bail!("{name}.parquet is already there. Read it with --dir, or choose another folder");
    }
    fs::create_dir_all(dir)?;
    for number in 1..=22 {
        fs::write(dir.join(format!("q{number}.sql")), Query::new(number, scale).sql + ";\n")?;
    }
    Ok(())
}
