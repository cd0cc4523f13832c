//! Opens one of a scan's files as DataFusion would, and finds the columns that the device decodes.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef, TimeUnit};
use datafusion::common::Result;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::{
    Int96Coercer, apply_file_schema_type_coercions,
};
use datafusion::datasource::physical_plan::{
    FileSource, ParquetFileMetrics, ParquetFileReaderFactory,
};
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::arrow::parquet_column;
use datafusion::parquet::file::metadata::PageIndexPolicy;
use datafusion::physical_expr::expressions::{CastExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExprRef, PhysicalExprSimplifier};
use datafusion::physical_expr_adapter::{
    DefaultPhysicalExprAdapterFactory, PhysicalExprAdapterFactory, replace_columns_with_literals,
};
use datafusion::physical_optimizer::pruning::FilePruner;
use datafusion::physical_plan::metrics::Count;

use super::context::ScanContext;
use crate::parquet::Format;

/// A file, or a range of its bytes.
pub struct ScannedFile {
    pub context: Arc<ScanContext>,
    pub partition: usize,
    pub entry: PartitionedFile,
    pub name: Arc<str>,
    pub metrics: ParquetFileMetrics,
}

pub struct Footer {
    pub metadata: ArrowReaderMetadata,
    /// The file's own, with the types that its columns are read as.
    pub schema: SchemaRef,
    /// Over `schema`.
    pub predicate: Option<PhysicalExprRef>,
    /// For each column of the scan that the device decodes: its number in the file, and its format.
    pub columns: Vec<Option<(usize, Format)>>,
    /// Whether one of the scan's columns takes a cast or an expression, which a valid row may fail.
    pub can_fail: bool,
}

impl ScannedFile {
    pub fn new(context: Arc<ScanContext>, partition: usize, entry: PartitionedFile) -> Self {
        let name: Arc<str> = entry.object_meta.location.as_ref().into();
        let metrics = ParquetFileMetrics::new(partition, &name, context.scan.source.metrics());
        Self { context, partition, entry, name, metrics }
    }

    pub fn reader(&self) -> Result<Box<dyn AsyncFileReader>> {
        let (source, entry) = (&self.context.scan.source, self.entry.clone());
        let options = &source.table_parquet_options().global;
        let size_hint = entry.metadata_size_hint.or(options.metadata_size_hint);
        Ok(self.context.create_reader(self.partition, entry, size_hint, source.metrics())?)
    }

    /// `None` if it is empty, or its partition values or its statistics rule out all its rows.
    pub async fn open(&self) -> Result<Option<Footer>> {
        let scan = &self.context.scan;
        let table = scan.source.table_schema();
        let names = table.table_partition_cols().iter().map(|field| field.name().as_str());
        let values: HashMap<_, _> = names.zip(&self.entry.partition_values).collect();
        let with_values = |expr| replace_columns_with_literals(expr, &values);
        let predicate = scan.source.filter().map(with_values).transpose()?;
        if self.is_pruned(predicate.clone())? {
            return Ok(None);
        }

        let mut options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Skip);
        if let Some(schema) = &self.entry.arrow_schema {
            options = options.with_schema(Arc::clone(schema));
        }
        let metadata = ArrowReaderMetadata::load_async(&mut self.reader()?, options).await?;
        // Arrow's reader then gives no rows, whatever the row groups hold.
        if metadata.metadata().file_metadata().num_rows() == 0 {
            return Ok(None);
        }
        let schema = self.coerced_schema(&metadata);
        let adapter = DefaultPhysicalExprAdapterFactory
            .create(Arc::clone(table.file_schema()), Arc::clone(&schema))?;
        let simplifier = PhysicalExprSimplifier::new(&schema);
        let adapt = |expr| simplifier.simplify(adapter.rewrite(expr)?);

        let on_device = |expr: PhysicalExprRef| {
            let index = expr.downcast_ref::<Column>()?.index();
            let wanted = table.file_schema().fields().get(index)?.data_type();
            if wanted.is_floating() && self.is_said_to_be_constant(index) {
                return None;
            }
            let adapted = adapt(expr).ok()?;
            let name = plain_column(&adapted, &schema)?.name();
            let (leaf, field) = parquet_column(metadata.parquet_schema(), &schema, name)?;
            let format = Format::of(&metadata.parquet_schema().column(leaf), wanted)?;
            (field.data_type() == wanted).then_some((leaf, format))
        };
        let columns = Vec::from_iter(scan.projection.expr_iter().map(on_device));
        let is_plain = |expr| {
            let adapted = with_values(expr).and_then(adapt);
            adapted.is_ok_and(|it| it.is::<Literal>() || plain_column(&it, &schema).is_some())
        };
        let on_cpu = scan.projection.expr_iter().zip(&columns).filter(|(_, it)| it.is_none());
        let can_fail = !on_cpu.map(|(expr, _)| expr).all(is_plain);
        let predicate = predicate.map(adapt).transpose()?;
        Ok(Some(Footer { metadata, schema, predicate, columns, can_fail }))
    }

    fn is_pruned(&self, predicate: Option<PhysicalExprRef>) -> Result<bool> {
        let schema = self.context.scan.source.table_schema().file_schema();
        let pruner =
            predicate.and_then(|test| FilePruner::try_new(test, schema, &self.entry, Count::new()));
        let is_pruned = pruner.map_or(Ok(false), |mut pruner| pruner.should_prune())?;
        self.metrics.files_ranges_pruned_statistics.add_pruned(is_pruned.into());
        self.metrics.files_ranges_pruned_statistics.add_matched((!is_pruned).into());
        Ok(is_pruned)
    }

    fn coerced_schema(&self, metadata: &ArrowReaderMetadata) -> SchemaRef {
        let (source, own) = (&self.context.scan.source, metadata.schema());
        let coerced = apply_file_schema_type_coercions(source.table_schema().file_schema(), own);
        let schema = coerced.map_or_else(|| Arc::clone(own), Arc::new);
        let options = &source.table_parquet_options().global;
        let with_timestamps =
            options.coerce_int96.as_deref().and_then(time_unit).and_then(|unit| {
                Int96Coercer::new(metadata.parquet_schema(), &schema, &unit)
                    .with_timezone(options.coerce_int96_tz.as_deref().map(Arc::from))
                    .coerce()
            });
        with_timestamps.map_or(schema, Arc::new)
    }

    /// DataFusion then gives that value without reading the column, though statistics leave out NaNs.
    fn is_said_to_be_constant(&self, column: usize) -> bool {
        let statistics = self.entry.statistics.as_ref();
        statistics.and_then(|file| file.column_statistics.get(column)).is_some_and(|known| {
            known.min_value.get_value().is_some() && known.min_value == known.max_value
        })
    }
}

/// Of the setting `coerce_int96`.
pub fn time_unit(name: &str) -> Option<TimeUnit> {
    match name.to_lowercase().as_str() {
        "s" => Some(TimeUnit::Second),
        "ms" => Some(TimeUnit::Millisecond),
        "us" => Some(TimeUnit::Microsecond),
        "ns" => Some(TimeUnit::Nanosecond),
        _ => None,
    }
}

/// Looks through a cast that only changes a field's metadata, or lets it be NULL.
fn plain_column<'a>(expr: &'a PhysicalExprRef, schema: &Schema) -> Option<&'a Column> {
    let Some(cast) = expr.downcast_ref::<CastExpr>() else { return expr.downcast_ref() };
    let column = cast.expr().downcast_ref::<Column>()?;
    let (from, to) = (schema.field_with_name(column.name()).ok()?, cast.target_field());
    (from.data_type() == to.data_type() && (to.is_nullable() || !from.is_nullable()))
        .then_some(column)
}
