//! Makes one table of its files.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::json::JsonFormat;
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl,
};
use datafusion::execution::SessionState;
use futures::TryStreamExt;

use super::format::Format;
use super::listing::Files;
use super::location::location;
use super::messages::cannot_read;
use super::options::FileOptions;
use super::partitions::Partitions;
use super::text::{CacheEntry, Chunk, Inferred, Sampling, TextSchema, TextTable};
use super::types::TextFallback;
use super::{binary, csv, json};

enum Reader {
    Native(Arc<dyn FileFormat>),
    /// Cleans the rows of these chunks during each scan.
    Cleaning(Vec<Chunk>),
}

struct Contents {
    reader: Reader,
    schema: SchemaRef,
    fallbacks: Vec<TextFallback>,
    warnings: Vec<String>,
}

pub struct Built {
    pub provider: Arc<dyn TableProvider>,
    /// The columns that had to be read as text.
    pub fallbacks: Vec<TextFallback>,
    pub warnings: Vec<String>,
}

pub async fn build(
    state: &SessionState,
    name: &str,
    files: &Files,
    options: &FileOptions,
    sampling: Sampling,
) -> Result<Built> {
    let name = TableReference::bare(name);
    let Contents { reader, schema, mut fallbacks, warnings } = if files.format.is_binary() {
        let reader = Reader::Native(binary::reader(state, files.format));
        let schema = binary::schema(state, files).await?;
        Contents { reader, schema, fallbacks: Vec::new(), warnings: Vec::new() }
    } else {
        let (files, options) = (files.clone(), options.clone());
        SpawnedTask::spawn_blocking(move || infer_text(&files, &options, sampling)).await??
    };
    let partitions = Partitions::of(files, &schema, options, &mut fallbacks)?;
    let provider = match reader {
        Reader::Native(reader) => {
            native_table(state, &name, files, partitions, reader, schema).await
        }
        Reader::Cleaning(all) => partitions.union(&name, |paths| {
            let chunks = all.iter().filter(|c| paths.binary_search(&c.file.source().path).is_ok());
            let chunks = (sampling == Sampling::Full).then(|| chunks.cloned().collect());
            Ok(Arc::new(TextTable { schema: Arc::clone(&schema), chunks }))
        }),
    };
    Ok(Built { provider: provider?, fallbacks, warnings })
}

fn infer_text(
    Files { format, paths, .. }: &Files,
    options: &FileOptions,
    sampling: Sampling,
) -> Result<Contents> {
    let native = |schema: TextSchema, fallbacks| {
        let reader = Reader::Native(match format {
            Format::Csv => csv::reader(paths, options, &schema)?,
            _ => Arc::new(JsonFormat::default()),
        });
        let schema = Arc::new(Schema::new(schema.fields));
        Ok(Contents { reader, schema, fallbacks, warnings: Vec::new() })
    };
    let entry = CacheEntry::of(paths, options);
    if let Some(schema) = entry.as_ref().and_then(CacheEntry::get) {
        return native(schema, Vec::new());
    }
    let infer = if *format == Format::Csv { csv::infer } else { json::infer };
    let Inferred { schema, is_clean, chunks, fallbacks, warnings } =
        infer(paths, options, sampling)?;
    if schema.fields.is_empty() {
        bail!(cannot_read(&paths[0], "it is empty"));
    }
    if !is_clean || sampling != Sampling::Full {
        let (reader, schema) = (Reader::Cleaning(chunks), Arc::new(Schema::new(schema.fields)));
        return Ok(Contents { reader, schema, fallbacks, warnings });
    }
    if let Some(entry) = entry.filter(|_| fallbacks.is_empty()) {
        // Without it, the next run only takes longer.
        entry.put(&schema).ok();
    }
    native(schema, fallbacks)
}

async fn native_table(
    state: &SessionState,
    name: &TableReference,
    files: &Files,
    partitions: Partitions<'_>,
    reader: Arc<dyn FileFormat>,
    schema: SchemaRef,
) -> Result<Arc<dyn TableProvider>> {
    let url = |path: &PathBuf| Ok(location(path)?.with_table_ref(name.clone()));
    let listing = |urls, options: ListingOptions| -> Result<Arc<dyn TableProvider>> {
        let config = ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options);
        let table = ListingTable::try_new(config.with_schema(Arc::clone(&schema)))?;
        Ok(Arc::new(table.with_cache(state.runtime_env().cache_manager.get_file_statistic_cache())))
    };
    let options = ListingOptions::new(reader).with_file_extension("");
    // Only a table of a whole folder takes inserts.
    if partitions.are_canonical
        && files.has_folder()
        && let root = url(&files.root)?
        && let Some(extension) = listable_extension(state, files, &root).await?
    {
        let options = options.with_file_extension(extension);
        return listing(vec![root], options.with_table_partition_cols(partitions.keys));
    }
    let urls = |paths: &[PathBuf]| paths.iter().map(url).collect::<Result<_>>();
    partitions.union(name, |paths| listing(urls(paths)?, options.clone()))
}

/// The extension by which DataFusion finds exactly these files in their folder, if there is one.
/// It knows one spelling of an extension, and includes hidden files.
async fn listable_extension(
    state: &SessionState,
    files: &Files,
    url: &ListingTableUrl,
) -> Result<Option<String>> {
    let paths = &files.paths;
    let is_listed = |path: &PathBuf| {
        path.extension() == paths[0].extension()
            && files.folders_of(path).all(|name| name.contains('='))
    };
    if !paths.iter().all(is_listed) {
        return Ok(None);
    }
    let extension = paths[0].extension().map(|end| format!(".{}", end.display()));
    let extension = extension.unwrap_or_default();
    let store = state.runtime_env().object_store(url)?;
    let listed = url.list_all_files(state, store.as_ref(), &extension).await?;
    let count = listed.try_collect::<Vec<_>>().await.map(|listed| listed.len());
    Ok(count.is_ok_and(|count| count == paths.len()).then_some(extension))
}
