//! Compares a scan of files with its decoded copy.

use std::any::Any;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::file_format::json::JsonFormat;
use datafusion::datasource::listing::{ListingTable, PartitionedFile};
use datafusion::datasource::physical_plan::{CsvSource, FileScanConfig, JsonSource, ParquetSource};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;

use super::expressions::same;
use crate::functions::{Supported, refuse};

/// Its filter and projection are among the operator's expressions.
pub fn compare(
    original: &FileScanConfig,
    copy: &FileScanConfig,
    json_is_in_lines: bool,
) -> Supported<()> {
    macro_rules! compare {
        ($($what:literal: |$scan:ident| $part:expr;)*) => {$(
            let [own, copied] = [original, copy].map(|$scan| $part);
            same($what, own, copied)?;
        )*};
    }
    compare! {
        "its store": |scan| &scan.object_store_url;
        "a file's details": |scan| Vec::from_iter(
            scan.file_groups.iter().map(|group| Vec::from_iter(group.iter().map(details)))
        );
        "its compression": |scan| scan.file_compression_type;
        "its schema adapter": |scan| scan.expr_adapter_factory.is_some();
        "the order of its files": |scan| scan.preserve_order;
        "its declared partitions": |scan| scan.output_partitioning.is_some();
        "a column": |scan| scan.file_source.table_schema().table_schema();
        "its format": |scan| (scan.file_source.as_ref() as &dyn Any).type_id();
        "its format": |scan| scan.file_source.file_type();
        "a CSV option": |scan| scan.file_source.downcast_ref().map(dialect);
        "a Parquet option": |scan| {
            scan.file_source.downcast_ref().map(ParquetSource::table_parquet_options)
        };
    }
    if original.file_source.is::<JsonSource>() && !json_is_in_lines {
        refuse!("they would read its JSON as one object to a line");
    }
    Ok(())
}

fn details(file: &PartitionedFile) -> impl PartialEq + use<'_> {
    let object = &file.object_meta;
    let part = (&file.range, file.extensions.len());
    (&object.location, &object.version, object.size, part, &file.partition_values)
}

fn dialect(csv: &CsvSource) -> impl PartialEq + use<> {
    let marks = (csv.delimiter(), csv.quote(), csv.escape(), csv.comment(), csv.terminator());
    (marks, csv.has_header(), csv.newlines_in_values(), csv.truncate_rows())
}

/// A JSON scan does not show whether it reads lines or an array, but its table does.
pub fn is_all_json_in_lines(logical: &LogicalPlan) -> Result<bool> {
    let mut tables = Vec::new();
    logical.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(table) = source_as_provider(&scan.source)
            && let Some(files) = table.downcast_ref::<ListingTable>()
            && let Some(json) = files.options().format.downcast_ref::<JsonFormat>()
        {
            tables.push(json.options().newline_delimited);
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(!tables.is_empty() && !tables.contains(&false))
}
