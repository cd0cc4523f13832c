//! Hands a table's files to DataFusion.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::TableReference;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl,
};
use datafusion::execution::SessionState;
use datafusion::object_store::ObjectMeta;
use futures::TryStreamExt;

use super::location;

/// `files` are those at or in `path`. With no `schema`, the format infers one.
pub async fn listing_table(
    state: &SessionState,
    name: &str,
    path: &Path,
    files: &[PathBuf],
    format: Arc<dyn FileFormat>,
    schema: Option<Schema>,
    warnings: &mut Vec<String>,
) -> Result<ListingTable> {
    let url = |path: &Path| -> Result<_> {
        Ok(ListingTableUrl::parse(location(path)?)?.with_table_ref(TableReference::bare(name)))
    };
    let extension = format!(".{}", files[0].extension().unwrap_or_default().display());
    let mut options = ListingOptions::new(format).with_file_extension(&extension);
    let mut urls = vec![url(path)?];
    let mut objects = list(state, &urls, &extension).await?;
    // Only a table that is a whole folder has partitions and takes inserts. But DataFusion's
    // listing knows just one spelling of the extension, and includes hidden files.
    let is_spelled_alike = files.iter().all(|file| file.extension() == files[0].extension());
    let mut partitions = Vec::new();
    if !is_spelled_alike || objects.len() != files.len() {
        if path.is_dir() && files.iter().any(|file| file.parent() != Some(path)) {
            warnings.push(format!(
                "the KEY=VALUE folders of {name} give no columns, because {} has hidden data files \
                 or several spellings of {extension}",
                path.display()
            ));
        }
        options = options.with_file_extension("");
        urls = files.iter().map(|file| url(file)).collect::<Result<_>>()?;
        objects = list(state, &urls, "").await?;
    } else if path.is_dir() {
        partitions = options.infer_partitions(state, &urls[0]).await?;
    }

    objects.retain(|object| object.size > 0);
    let schema: SchemaRef = match schema {
        Some(schema) => schema.into(),
        None => {
            let store = state.runtime_env().object_store(&urls[0])?;
            let inferred = options.format.infer_schema(state, &store, &objects).await;
            inferred.map_err(|error| anyhow!("{}", error.find_root()))?
        }
    };
    if schema.fields().is_empty() {
        bail!("it is empty");
    }
    // Some writers repeat the keys inside the files.
    if partitions.iter().all(|key| schema.index_of(key).is_err()) {
        let columns = partitions.into_iter().map(|key| (key, DataType::Utf8));
        options = options.with_table_partition_cols(columns.collect());
    }
    let config = ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options);
    let statistics = state.runtime_env().cache_manager.get_file_statistic_cache();
    Ok(ListingTable::try_new(config.with_schema(schema))?.with_cache(statistics))
}

async fn list(
    state: &SessionState,
    urls: &[ListingTableUrl],
    extension: &str,
) -> Result<Vec<ObjectMeta>> {
    let mut objects = Vec::new();
    for url in urls {
        let store = state.runtime_env().object_store(url)?;
        let listed = url.list_all_files(state, store.as_ref(), extension).await?;
        objects.extend(listed.try_collect::<Vec<_>>().await?);
    }
    Ok(objects)
}
