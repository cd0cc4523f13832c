//! Registers files and folders as tables, through DataFusion's own readers.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use datafusion::common::TableReference;
use datafusion::datasource::file_format::options::ArrowReadOptions;
use datafusion::prelude::{CsvReadOptions, JsonReadOptions, ParquetReadOptions, SessionContext};
use url::Url;

#[derive(Clone, Copy)]
enum Format {
    Parquet,
    Delimited(u8),
    JsonLines,
    Arrow,
}

/// The format and extension of a data file, or of the first data file in or under a folder.
fn format_of(path: &Path) -> Option<(Format, String)> {
    if path.is_dir() {
        return entries(path).ok()?.iter().find_map(|entry| format_of(entry));
    }
    let extension = path.extension()?.to_str()?;
    let format = match extension.to_lowercase().as_str() {
        "parquet" => Format::Parquet,
        "csv" => Format::Delimited(b','),
        "tsv" => Format::Delimited(b'\t'),
        "json" | "jsonl" | "ndjson" => Format::JsonLines,
        "arrow" => Format::Arrow,
        _ => return None,
    };
    Some((format, format!(".{extension}")))
}

pub fn cannot_read(path: &Path, error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("cannot read {}: {error}", path.display())
}

/// As a URL, because DataFusion takes `[`, `*` and `?` in a path for a pattern.
pub fn location(path: &Path) -> Result<String> {
    let path = std::path::absolute(path)?;
    let url =
        if path.is_dir() { Url::from_directory_path(&path) } else { Url::from_file_path(&path) };
    Ok(url.map_err(|()| cannot_read(&path, "it has no URL"))?.into())
}

/// In order, and without hidden files.
fn entries(dir: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(dir).and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.map_err(|error| cannot_read(dir, error))?;
    paths.retain(|path| !stem(path).starts_with('.'));
    paths.sort();
    Ok(paths)
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Registers each data file or folder in `dir` under its stem.
pub async fn register_dir(ctx: &SessionContext, dir: &Path) -> Result<()> {
    for path in entries(dir)?.iter().filter(|path| format_of(path).is_some()) {
        register(ctx, &stem(path), path).await?;
    }
    Ok(())
}

pub async fn register(ctx: &SessionContext, name: &str, path: &Path) -> Result<()> {
    fs::metadata(path).map_err(|error| cannot_read(path, error))?;
    let Some((format, file_extension)) = format_of(path) else {
        bail!(cannot_read(path, "expected .parquet, .csv, .tsv, .jsonl or .arrow files"));
    };
    // SQL folds an unquoted name to lower case.
    let table = TableReference::bare(name.to_lowercase());
    if ctx.table_exist(table.clone())? {
        bail!("{} would be a second table named {table}", path.display());
    }
    let (location, file_extension) = (location(path)?, file_extension.as_str());
    let registered = match format {
        Format::Parquet => {
            let options = ParquetReadOptions { file_extension, ..Default::default() };
            ctx.register_parquet(table, location, options).await
        }
        Format::Delimited(delimiter) => {
            let options = CsvReadOptions { file_extension, delimiter, ..Default::default() };
            ctx.register_csv(table, location, options).await
        }
        Format::JsonLines => {
            let options = JsonReadOptions::default().file_extension(file_extension);
            ctx.register_json(table, location, options).await
        }
        Format::Arrow => {
            let options = ArrowReadOptions { file_extension, ..Default::default() };
            ctx.register_arrow(table, location, options).await
        }
    };
    registered.map_err(|error| cannot_read(path, error.find_root()))
}
