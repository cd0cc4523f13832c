//! Makes one table of its files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use datafusion::arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::json::JsonFormat;
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl,
};
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;

use super::files::{Files, location};
use super::format::Format;
use super::options::Options;
use super::partitions::Partitions;
use super::text::{CacheEntry, Chunk, Inferred, Sampling, TextSchema, TextTable};
use super::types::TextFallback;
use super::{binary, csv, json};
use crate::messages::cannot_read;

type Table = Arc<dyn TableProvider>;

pub struct TableBuilder<'a> {
    ctx: &'a SessionContext,
    state: SessionState,
    name: TableReference,
    files: &'a Files,
    options: &'a Options,
    fallbacks: Vec<TextFallback>,
}

impl<'a> TableBuilder<'a> {
    pub fn new(
        ctx: &'a SessionContext,
        name: &str,
        files: &'a Files,
        options: &'a Options,
    ) -> Self {
        let name = TableReference::bare(name);
        Self { ctx, state: ctx.state(), name, files, options, fallbacks: Vec::new() }
    }

    /// Returns the columns that had to be read as text.
    pub async fn register(mut self, sampling: Sampling) -> Result<Vec<TextFallback>> {
        let table = if self.files.format.is_binary() {
            let schema = binary::schema(&self.state, self.files).await?;
            self.native_table(binary::reader(&self.state, self.files.format), schema).await?
        } else {
            self.text_table(sampling).await?
        };
        self.ctx.register_table(self.name, table)?;
        Ok(self.fallbacks)
    }

    async fn text_table(&mut self, sampling: Sampling) -> Result<Table> {
        let Files { format, paths, .. } = self.files;
        let entry = CacheEntry::of(paths, self.options);
        if let Some(schema) = entry.as_ref().and_then(CacheEntry::get) {
            return self.clean_table(schema).await;
        }
        let infer = if *format == Format::Csv { csv::infer } else { json::infer };
        let Inferred { schema, is_clean, chunks, fallbacks } =
            infer(paths, self.options, sampling)?;
        if schema.fields.is_empty() {
            bail!(cannot_read(&paths[0], "it is empty"));
        }
        self.fallbacks = fallbacks;
        if !is_clean || sampling != Sampling::Full {
            return self.cleaning_table(schema.fields, &chunks, sampling);
        }
        if let Some(entry) = entry.filter(|_| self.fallbacks.is_empty()) {
            // Without it, the next run only takes longer.
            entry.put(&schema).ok();
        }
        self.clean_table(schema).await
    }

    async fn clean_table(&mut self, schema: TextSchema) -> Result<Table> {
        let (reader, fields) = match self.files.format {
            Format::Csv => csv::reader(&self.files.paths, self.options, schema)?,
            _ => (Arc::new(JsonFormat::default()) as _, schema.fields),
        };
        self.native_table(reader, Arc::new(Schema::new(fields))).await
    }

    /// A table that cleans its rows during each scan.
    fn cleaning_table(
        &mut self,
        fields: Fields,
        all: &[Chunk],
        sampling: Sampling,
    ) -> Result<Table> {
        let schema = Arc::new(Schema::new(fields));
        let partitions = Partitions::of(self.files, &schema, self.options, &mut self.fallbacks)?;
        partitions.union(&self.name, |paths| {
            let chunks = all.iter().filter(|c| paths.binary_search(&c.file.source().path).is_ok());
            let chunks = (sampling == Sampling::Full).then(|| chunks.cloned().collect());
            Ok(Arc::new(TextTable { schema: Arc::clone(&schema), chunks }))
        })
    }

    /// A table that DataFusion's own `reader` scans.
    async fn native_table(
        &mut self,
        reader: Arc<dyn FileFormat>,
        schema: SchemaRef,
    ) -> Result<Table> {
        let partitions = Partitions::of(self.files, &schema, self.options, &mut self.fallbacks)?;
        let listing = |paths: &[PathBuf], options: ListingOptions| -> Result<Table> {
            let urls = paths.iter().map(|path| self.url(path)).collect::<Result<_>>()?;
            let config =
                ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options);
            let table = ListingTable::try_new(config.with_schema(Arc::clone(&schema)))?;
            let statistics = self.state.runtime_env().cache_manager.get_file_statistic_cache();
            Ok(Arc::new(table.with_cache(statistics)))
        };
        let options = ListingOptions::new(reader).with_file_extension("");
        // Only a table of a whole folder takes inserts.
        if partitions.are_canonical
            && let Some(extension) = self.listable_extension().await?
        {
            let options = options.with_file_extension(extension);
            let root = std::slice::from_ref(&self.files.root);
            return listing(root, options.with_table_partition_cols(partitions.keys));
        }
        partitions.union(&self.name, |paths| listing(paths, options.clone()))
    }

    /// The extension by which DataFusion finds exactly these files in their folder, if there is one.
    /// It knows one spelling of an extension, and includes hidden files.
    async fn listable_extension(&self) -> Result<Option<String>> {
        let Files { root, paths, .. } = self.files;
        let is_listed = |path: &PathBuf| {
            path.extension() == paths[0].extension()
                && self.files.folders_of(path).all(|name| name.contains('='))
        };
        if !(root.is_dir() && paths.iter().all(is_listed)) {
            return Ok(None);
        }
        let extension = paths[0].extension().map(|end| format!(".{}", end.display()));
        let (url, extension) = (self.url(root)?, extension.unwrap_or_default());
        let store = self.state.runtime_env().object_store(&url)?;
        let listed = url.list_all_files(&self.state, store.as_ref(), &extension).await?;
        let count = listed.try_collect::<Vec<_>>().await.map(|listed| listed.len());
        Ok(count.is_ok_and(|count| count == paths.len()).then_some(extension))
    }

    fn url(&self, path: &Path) -> Result<ListingTableUrl> {
        Ok(ListingTableUrl::parse(location(path)?)?.with_table_ref(self.name.clone()))
    }
}
