//! What a Parquet scan reads, as DataFusion planned it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::physical_plan::{
    FileScanConfig, FileScanConfigBuilder, FileSource, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{PhysicalExprRef, conjunction};

/// Its predicate only prunes, and it has no limit.
#[derive(Clone, Debug)]
pub struct ParquetScan {
    pub config: FileScanConfig,
    pub source: ParquetSource,
    /// Over the table's columns.
    pub projection: ProjectionExprs,
    /// Of the projection.
    pub schema: SchemaRef,
    /// The terms of the predicate that a row must pass to matter to the query.
    pub row_filter: Vec<PhysicalExprRef>,
}

impl ParquetScan {
    /// `None` unless it scans Parquet files.
    pub fn new(config: &FileScanConfig) -> Option<Self> {
        let source = config.file_source.downcast_ref::<ParquetSource>()?.clone();
        let projection = source.projection()?.clone();
        let schema = config.projected_schema().ok()?;
        Some(Self { config: config.clone(), source, projection, schema, row_filter: Vec::new() })
    }

    pub fn has_dynamic_filter(&self) -> bool {
        let is_dynamic = |part: &PhysicalExprRef| Ok(part.is::<DynamicFilterPhysicalExpr>());
        self.source.filter().is_some_and(|filter| filter.exists(is_dynamic).unwrap_or(true))
    }

    /// The same scan, which also drops rows by `filter`. It shares this one's metrics.
    pub fn with_filter(&self, filter: PhysicalExprRef) -> Self {
        let row_filter = [&self.row_filter[..], &[Arc::clone(&filter)]].concat();
        let predicate = conjunction(self.source.filter().into_iter().chain([filter]));
        Self { source: self.source.with_predicate(predicate), row_filter, ..self.clone() }
    }

    /// A source of the same table. DataFusion can only narrow a source's projection, not replace it.
    pub fn source_with(
        &self,
        projection: &ProjectionExprs,
        predicate: Option<PhysicalExprRef>,
        readers: Option<Arc<dyn ParquetFileReaderFactory>>,
    ) -> Result<Arc<dyn FileSource>> {
        let mut source = ParquetSource::new(self.source.table_schema().clone())
            .with_table_parquet_options(self.source.table_parquet_options().clone());
        if let Some(readers) = readers {
            source = source.with_parquet_file_reader_factory(readers);
        }
        if let Some(predicate) = predicate {
            source = source.with_predicate(predicate);
        }
        let projected = source.try_pushdown_projection(projection)?;
        projected.ok_or_else(|| internal_datafusion_err!("a Parquet source refused a projection"))
    }

    /// The same scan, of other expressions.
    pub fn with_projection(&self, projection: &ProjectionExprs) -> Result<FileScanConfig> {
        let readers = self.source.parquet_file_reader_factory().cloned();
        let source = self.source_with(projection, self.source.filter(), readers)?;
        Ok(FileScanConfigBuilder::from(self.config.clone()).with_source(source).build())
    }
}
