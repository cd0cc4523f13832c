//! Translates a scan of Parquet files.

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::datasource::physical_plan::FileSource;
use datafusion::datasource::physical_plan::parquet::{ParquetAccessPlan, ParquetRowSelection};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::{ProjectionExpr, ProjectionExprs};
use datafusion::physical_expr::utils::reassign_expr_columns;
use datafusion::physical_plan::projection::ProjectionExec;

use super::physical::files;
use crate::Gpu;
use crate::functions::{Supported, refuse};
use crate::operators::{GpuConfig, GpuMode, PlanRef};
use crate::parquet::{DECODE_SOURCE, is_decodable};
use crate::runtime::{ParquetScan, time_unit};

/// `None` unless `plan` scans Parquet files, and the GPU can do that as DataFusion would.
pub fn translate(plan: &PlanRef, config: &GpuConfig) -> Option<ParquetScan> {
    let scan = ParquetScan::new(files(plan.as_ref())?)?;
    let log = |reason: &_| log::info!("a Parquet scan stays on the CPU: {reason}");
    check(&scan, config).inspect_err(log).ok().map(|()| scan)
}

/// The scan, if the GPU should decode the rows of `plan` for a cached table.
pub fn scan_for_cache(plan: &PlanRef, options: &ConfigOptions, gpu: &Gpu) -> Option<ParquetScan> {
    /// The CPU decodes this much in the time that it takes to compile the GPU's decoder.
    const BYTES_TO_COMPILE_FOR: u64 = 4 << 30;
    let config = GpuConfig::of(options);
    let scan = translate(plan, &config)?;
    let files = scan.config.file_groups.iter().flat_map(|group| group.iter());
    let is_large = files.map(|file| file.effective_size()).sum::<u64>() > BYTES_TO_COMPILE_FOR;
    (config.mode != GpuMode::Auto || is_large || gpu.has_compiled(DECODE_SOURCE)).then_some(scan)
}

fn check(scan: &ParquetScan, config: &GpuConfig) -> Supported<()> {
    let options = scan.source.table_parquet_options();
    if !config.parquet {
        refuse!("gpu.parquet is false");
    }
    if scan.config.limit.is_some() {
        refuse!("it has a limit");
    }
    if options.global.pushdown_filters && scan.source.filter().is_some() {
        refuse!("with pushdown_filters, it applies its filter as it decodes");
    }
    if options.crypto.file_decryption.is_some() || options.crypto.factory_id.is_some() {
        refuse!("its files are encrypted");
    }
    if scan.config.expr_adapter_factory.is_some() {
        refuse!("its table has an expression adapter of its own");
    }
    if options.global.coerce_int96.as_deref().is_some_and(|name| time_unit(name).is_none()) {
        refuse!("coerce_int96 is no unit of time");
    }
    let mut extensions =
        scan.config.file_groups.iter().flat_map(|group| group.iter()).map(|file| &file.extensions);
    if extensions
        .any(|it| it.contains::<ParquetAccessPlan>() || it.contains::<ParquetRowSelection>())
    {
        refuse!("a file comes with its own choice of rows");
    }
    let columns = scan.source.table_schema().file_schema().fields();
    let mut read = scan.projection.column_indices().into_iter().filter_map(|at| columns.get(at));
    if !read.any(|field| is_decodable(field.data_type())) {
        refuse!("it reads no column that the GPU decodes");
    }
    Ok(())
}

/// A projection of the scan's expressions, over a scan of plain columns. `None` if it has only those.
pub fn split_projection(scan: &ParquetScan) -> Option<PlanRef> {
    if scan.projection.expr_iter().all(|expr| expr.is::<Column>()) {
        return None;
    }
    let table = scan.source.table_schema().table_schema();
    let columns = ProjectionExprs::from_indices(&scan.projection.column_indices(), table);
    let input: PlanRef = DataSourceExec::from_data_source(scan.with_projection(&columns).ok()?);
    let expressions = scan.projection.iter().map(|ProjectionExpr { expr, alias }| {
        let expr = reassign_expr_columns(Arc::clone(expr), &input.schema()).ok()?;
        Some(ProjectionExpr::new(expr, alias))
    });
    let expressions: Vec<_> = expressions.collect::<Option<_>>()?;
    Some(Arc::new(ProjectionExec::try_new(expressions, input).ok()?))
}
