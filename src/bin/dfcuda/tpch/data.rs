//! Finds or makes the eight tables, and puts them where the queries are to read them.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::physical_plan::collect_partitioned;
use datafusion::prelude::SessionContext;
use datafusion_cuda::GpuCacheExt;
use datafusion_cuda::harness::tables;
use indicatif::ProgressBar;
use tempfile::TempDir;

use super::args::{Args, Storage};
use super::generate::{self, BATCH_ROWS, TABLES};
use super::queries::{self, ReadColumns};
use super::write;
use crate::messages::cannot_read;

const SUPPLIERS_PER_SCALE: f64 = 10_000.0;
/// As Arrow, the tables take about 2 GB for each unit of scale.
const LARGEST_SCALE_IN_MEMORY: f64 = 20.0;

/// The tables as stock DataFusion reads them.
pub struct Data {
    /// Never `Resident`.
    pub storage: Storage,
    pub scale: f64,
    pub has_official_answers: bool,
    tables: Vec<(&'static str, Arc<dyn TableProvider>)>,
    _scratch: Option<TempDir>,
}

pub struct Cached {
    pub time: Duration,
    pub device_bytes: usize,
}

impl Data {
    /// Registers the tables in `ctx`. Given `cached` columns, it may leave out all others.
    pub async fn load(
        ctx: &SessionContext,
        args: &Args,
        cached: Option<&ReadColumns>,
        progress: &ProgressBar,
    ) -> Result<Self> {
        let files = args.dir.as_deref().map(find_tables).transpose()?;
        let scale = match &files {
            Some(files) => scale_of(&files["supplier"]).await?,
            None => args.scale,
        };
        let is_large = scale > LARGEST_SCALE_IN_MEMORY;
        let by_size = if is_large { Storage::Parquet } else { Storage::Host };
        let storage = match args.data {
            Some(Storage::Resident) => args.stock_data.unwrap_or(by_size),
            Some(storage) => storage,
            None if files.is_some() => Storage::Parquet,
            None => Storage::Host,
        };
        let streams = storage == Storage::Parquet && (is_large || cached.is_some());

        let needs_scratch =
            storage == Storage::Parquet && files.is_none() && args.write_dir.is_none();
        let scratch = needs_scratch.then(TempDir::new).transpose()?;
        let write_dir = args.write_dir.as_deref().or(scratch.as_ref().map(TempDir::path));
        let cannot_write =
            |dir: &Path, error| anyhow!("cannot write in {}: {error}", dir.display());
        if let Some(dir) = write_dir {
            write::queries(dir, scale).map_err(|error| cannot_write(dir, error))?;
        }

        let mut tables = Vec::new();
        let needed = cached.filter(|_| args.write_dir.is_none());
        for name in TABLES {
            let columns = match needed.map(|needed| needed.get(name)) {
                Some(None) => continue,
                columns => columns.flatten(),
            };
            progress.set_message(format!("loading {name}"));
            match (&files, write_dir) {
                (Some(files), _) => read(ctx, name, &files[name], storage).await?,
                (None, Some(dir)) if streams => {
                    let parts = dir.join(name);
                    write::parts(&parts, name, scale, columns)
                        .map_err(|error| cannot_write(dir, error))?;
                    tables::register(ctx, name, &parts).await?;
                }
                (None, _) => make(ctx, name, scale, write_dir, storage).await?,
            }
            tables.push((name, ctx.table_provider(name).await?));
        }
        let has_official_answers = files.is_none() && scale == 1.0;
        Ok(Self { storage, scale, has_official_answers, tables, _scratch: scratch })
    }

    pub fn share_with(&self, ctx: SessionContext) -> Result<SessionContext> {
        for (name, table) in &self.tables {
            ctx.register_table(*name, Arc::clone(table))?;
        }
        Ok(ctx)
    }
}

pub async fn cache(
    ctx: &SessionContext,
    columns: &ReadColumns,
    progress: &ProgressBar,
) -> Result<Cached> {
    let (start, mut device_bytes) = (Instant::now(), 0);
    for name in TABLES {
        let Some(columns) = columns.get(name) else { continue };
        let schema = generate::schema(name);
        let columns = Vec::from_iter(columns.iter().map(|&at| schema.field(at).name().as_str()));
        progress.set_message(format!("caching {name}"));
        let frame = ctx.table(name).await?.select_columns(&columns)?;
        let table = ctx.cache_dataframe_on_gpu(name, frame).await?;
        log::info!("cached {name} after {:?}: {table:?}", start.elapsed());
        device_bytes += table.map_or(0, |table| table.device_bytes());
    }
    Ok(Cached { time: start.elapsed(), device_bytes })
}

async fn scale_of(suppliers: &Path) -> Result<f64> {
    let ctx = SessionContext::new();
    tables::register(&ctx, "supplier", suppliers).await?;
    Ok(ctx.table("supplier").await?.count().await?.max(1) as f64 / SUPPLIERS_PER_SCALE)
}

fn find_tables(dir: &Path) -> Result<HashMap<&'static str, PathBuf>> {
    fs::read_dir(dir).map_err(|error| cannot_read(dir, error))?;
    let find = |name: &str| {
        [dir.join(format!("{name}.parquet")), dir.join(name)].into_iter().find(|path| path.exists())
    };
    let missing: Vec<_> = TABLES.into_iter().filter(|name| find(name).is_none()).collect();
    if !missing.is_empty() {
        let (dir, missing) = (dir.display(), missing.join(", "));
        bail!("{dir} lacks {missing}: each table is a NAME.parquet file or a NAME folder");
    }
    Ok(TABLES.into_iter().filter_map(|name| Some((name, find(name)?))).collect())
}

async fn read(ctx: &SessionContext, name: &str, path: &Path, storage: Storage) -> Result<()> {
    if storage == Storage::Parquet {
        return tables::register(ctx, name, path).await;
    }
    // So that the rows keep the order of the files.
    let config = queries::session_config()
        .set_bool("datafusion.execution.enable_file_stream_work_stealing", false);
    let loader = SessionContext::new_with_config(config.with_batch_size(BATCH_ROWS));
    tables::register(&loader, name, path).await?;
    let scan = loader.table(name).await?.create_physical_plan().await?;
    let schema = scan.schema();
    let partitions = collect_partitioned(scan, loader.task_ctx()).await;
    let partitions = partitions.map_err(|error| cannot_read(path, error))?;
    ctx.register_table(name, Arc::new(MemTable::try_new(schema, partitions)?))?;
    Ok(())
}

async fn make(
    ctx: &SessionContext,
    name: &str,
    scale: f64,
    write_dir: Option<&Path>,
    storage: Storage,
) -> Result<()> {
    let partitions = generate::in_parts(name, scale, BATCH_ROWS, |_, rows| {
        Ok(rows.collect::<Result<Vec<_>, _>>()?)
    })?;
    if let Some(dir) = write_dir {
        let path = dir.join(format!("{name}.parquet"));
        write::one_file(&path, &partitions).await?;
        if storage == Storage::Parquet {
            return tables::register(ctx, name, &path).await;
        }
    }
    ctx.register_table(name, Arc::new(MemTable::try_new(generate::schema(name), partitions)?))?;
    Ok(())
}
