//! Makes tables of files and folders, through DataFusion's own readers.

mod advice;
mod delimited;
mod doubts;
mod files;
mod listing;
mod sample;

use std::collections::HashSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::arrow::ArrowFormat;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::json::JsonFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::ListingTable;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use url::Url;

pub use advice::with_advice;
use delimited::Columns;
use files::{Files, Format};
use listing::listing_table;

#[derive(Default)]
pub struct CsvOptions {
    /// Of `.csv` files, if it is not a comma.
    pub delimiter: Option<u8>,
    /// Column names that keep their spelling.
    pub quoted_names: HashSet<String>,
}

pub struct Table {
    pub provider: Arc<ListingTable>,
    pub warnings: Vec<String>,
}

pub fn cannot_read(path: &Path, error: impl Display) -> anyhow::Error {
    anyhow!("cannot read {}: {error}", path.display())
}

/// As a URL, because DataFusion takes `[`, `*` and `?` in a path for a pattern.
pub fn location(path: &Path) -> Result<String> {
    let path = std::path::absolute(path)?;
    let url =
        if path.is_dir() { Url::from_directory_path(&path) } else { Url::from_file_path(&path) };
    Ok(url.map_err(|()| cannot_read(&path, "it has no URL"))?.into())
}

/// Each data file or folder in `dir`, after its stem.
pub fn in_dir(dir: &Path) -> Result<Vec<(String, PathBuf)>> {
    let paths = files::entries(dir)?.into_iter().filter(|path| files::holds_data(path));
    Ok(paths.map(|path| (files::stem(&path), path)).collect())
}

pub async fn register(ctx: &SessionContext, name: &str, path: &Path) -> Result<()> {
    let table = open(&ctx.state(), name, path, &CsvOptions::default()).await?;
    ctx.register_table(name, table.provider)?;
    Ok(())
}

pub async fn open(
    state: &SessionState,
    name: &str,
    path: &Path,
    csv: &CsvOptions,
) -> Result<Table> {
    let files = Files::find(path)?;
    let left_out = |other: &PathBuf| {
        format!(
            "{} is left out of {name}: a table has one format, and no subfolders but KEY=VALUE",
            other.display()
        )
    };
    let mut warnings: Vec<_> = files.left_out.iter().map(left_out).collect();
    let (format, schema): (Arc<dyn FileFormat>, _) = match files.format {
        Format::Parquet => {
            let options = state.default_table_options().parquet;
            (Arc::new(ParquetFormat::new().with_options(options)), None)
        }
        Format::Csv | Format::Tsv => {
            let is_tsv = files.format == Format::Tsv;
            let delimiter = if is_tsv { b'\t' } else { csv.delimiter.unwrap_or(b',') };
            let columns = Columns::of(&files.paths, delimiter)?;
            let schema = columns.schema(&csv.quoted_names).map_err(|e| cannot_read(path, e))?;
            let format = CsvFormat::default().with_has_header(true).with_delimiter(delimiter);
            let format = format.with_newlines_in_values(columns.has_line_breaks);
            warnings.extend(columns.warnings);
            (Arc::new(format), Some(schema))
        }
        Format::JsonLines => (Arc::new(JsonFormat::default()), None),
        Format::Arrow => (Arc::new(ArrowFormat), None),
    };
    let table = listing_table(state, name, path, &files.paths, format, schema, &mut warnings).await;
    Ok(Table { provider: Arc::new(table.map_err(|error| cannot_read(path, error))?), warnings })
}
