//! Parquet and Arrow files, which hold their own schemas.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::arrow::ArrowFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::ListingOptions;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;

use super::format::{Format, is_empty};
use super::listing::{Files, SEPARATE_TABLES};
use super::location::{location, split_remote};
use super::messages::cannot_read;

/// Words of the errors that a damaged page gives. Those from workers are only text.
const SIGNS_OF_DAMAGE: [&str; 6] =
    ["Parquet", "Ipc error", "Io error", "Invalid argument error", "External error", "panicked"];

pub fn reader(state: &SessionState, format: Format) -> Arc<dyn FileFormat> {
    match format {
        Format::Arrow => Arc::new(ArrowFormat),
        _ => Arc::new(ParquetFormat::new().with_options(state.default_table_options().parquet)),
    }
}

pub async fn schema(state: &SessionState, files: &Files) -> Result<SchemaRef> {
    let &Files { format, ref paths, .. } = files;
    let reader = reader(state, format);
    let paths = Vec::from_iter(paths.iter().filter(|path| !is_empty(path)));
    let schemas = Vec::from_iter(paths.iter().map(|path| infer(state, reader.as_ref(), path)));
    let mut schemas = stream::iter(schemas)
        .buffered(state.config_options().execution.meta_fetch_concurrency.get())
        .enumerate();
    let mut merged = None;
    while let Some((at, schema)) = schemas.next().await {
        let path = paths[at];
        let schema = schema.map_err(|error| damaged(path, &error))?;
        merged = Some(match merged {
            None => schema,
            Some(before) => merge(format, before, schema)
                .map_err(|error| cannot_read(path, format!("{error}. {SEPARATE_TABLES}")))?,
        });
    }
    merged.ok_or_else(|| cannot_read(&files.paths[0], "it is empty"))
}

async fn infer(state: &SessionState, reader: &dyn FileFormat, path: &Path) -> Result<SchemaRef> {
    let url = location(path)?;
    let store = state.runtime_env().object_store(&url)?;
    Ok(reader.infer_schema(state, &store, &[store.head(url.prefix()).await?]).await?)
}

fn merge(format: Format, before: SchemaRef, next: SchemaRef) -> Result<SchemaRef> {
    if before.fields() == next.fields() {
        return Ok(before);
    }
    let names =
        |schema: &Schema| schema.fields().iter().map(|f| f.name().clone()).collect::<Vec<_>>();
    let (known, names) = (names(&before), names(&next));
    let is_respelled = |name: &String| {
        !known.contains(name) && known.iter().any(|other| other.eq_ignore_ascii_case(name))
    };
    // DataFusion matches the columns of Arrow files by position.
    if format == Format::Arrow && names != known || names.iter().any(is_respelled) {
        bail!("its columns are {names:?}, and the files before it have {known:?}");
    }
    // A column that some file lacks is NULL there.
    let relaxed = |schema: &Schema| {
        Schema::new(Vec::from_iter(schema.fields().iter().map(|field| {
            let is_shared = known.contains(field.name()) && names.contains(field.name());
            field.as_ref().clone().with_nullable(field.is_nullable() || !is_shared)
        })))
    };
    Ok(Arc::new(Schema::try_merge([relaxed(&before), relaxed(&next)])?))
}

fn damaged(path: &Path, error: &anyhow::Error) -> anyhow::Error {
    if error.chain().any(|cause| cause.is::<object_store::Error>()) {
        return cannot_read(path, error);
    }
    let root = error.downcast_ref().map(DataFusionError::find_root);
    let cause = root.map_or_else(|| error.to_string(), |root| root.message().into_owned());
    // Arrow's reader calls a bad file an internal error, and goes on to ask for a report.
    let cause = cause.lines().next().unwrap_or_default().trim_end_matches('.');
    cannot_read(path, format!("it is damaged, or not in that format: {cause}"))
}

/// DataFusion's `message` does not say which file has a damaged page, so this reads each local one.
pub async fn find_damage(message: &str, files: &Files) -> Option<anyhow::Error> {
    if !files.format.is_binary() || !SIGNS_OF_DAMAGE.iter().any(|sign| message.contains(sign)) {
        return None;
    }
    for path in &files.paths {
        if is_empty(path) || split_remote(path).is_some() {
            continue;
        }
        let read = SpawnedTask::spawn(read_whole(files.format, path.clone())).await;
        if let Err(error) = read.unwrap_or_else(|panic| Err(anyhow!(panic))) {
            return Some(damaged(path, &error));
        }
    }
    None
}

async fn read_whole(format: Format, path: PathBuf) -> Result<()> {
    let ctx = SessionContext::new();
    let options = ListingOptions::new(reader(&ctx.state(), format)).with_file_extension("");
    ctx.register_listing_table("file", location(&path)?, options, None, None).await?;
    let mut batches = ctx.table("file").await?.execute_stream().await?;
    while batches.try_next().await?.is_some() {}
    Ok(())
}
