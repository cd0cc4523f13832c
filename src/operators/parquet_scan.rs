//! A Parquet scan whose pages the GPU decodes.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::source::DataSource;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use crate::runtime::ParquetScan;

/// Reads Parquet files for the GPU operator above it. Their pages are uploaded as they are stored,
/// and decompressed and decoded on the device.
///
/// Under any other operator, it is DataFusion's own scan.
#[derive(Debug)]
pub struct GpuParquetScanExec {
    pub(crate) scan: Arc<ParquetScan>,
    /// DataFusion's scan of the same files.
    stock: Arc<dyn ExecutionPlan>,
}

impl GpuParquetScanExec {
    pub(crate) fn new(scan: ParquetScan, stock: Arc<dyn ExecutionPlan>) -> Self {
        Self { scan: Arc::new(scan), stock }
    }

    /// The rows of its files, before pruning. `None` if it computes an expression, which could fail.
    pub(crate) fn table_rows(&self) -> Option<usize> {
        let is_plain = self.scan.projection.expr_iter().all(|expr| expr.is::<Column>());
        self.scan.config.statistics().num_rows.get_value().copied().filter(|_| is_plain)
    }

    /// For each column of integers or dates that are dense, as keys mostly are: the most distinct
    /// values that its footers allow. A wide range says nothing, and footers may be wrong.
    pub(crate) fn distinct_values(&self) -> Vec<Option<usize>> {
        /// Keys may have gaps, but hashes have far wider ones.
        const MAX_VALUES_PER_ROW: usize = 8;
        let statistics = self.scan.config.statistics();
        let of_column = |expr: PhysicalExprRef| {
            let known = statistics.column_statistics.get(expr.downcast_ref::<Column>()?.index())?;
            let (min, max) = known.min_value.get_value().zip(known.max_value.get_value())?;
            let is_discrete = min.data_type().is_integer() || min.data_type() == DataType::Date32;
            let (spread, rows) = (max.distance(min)?, *statistics.num_rows.get_value()?);
            (is_discrete && spread / MAX_VALUES_PER_ROW < rows).then(|| spread.min(rows - 1) + 1)
        };
        self.scan.projection.expr_iter().map(of_column).collect()
    }
}

impl DisplayAs for GpuParquetScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        if format != DisplayFormatType::TreeRender {
            write!(f, "{}: ", self.name())?;
        }
        DataSource::fmt_as(&self.scan.config, format, f)
    }
}

impl ExecutionPlan for GpuParquetScanExec {
    fn name(&self) -> &str {
        "GpuParquetScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.stock.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.stock.apply_expressions(visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        let stock = Arc::clone(&self.stock).reset_state()?;
        Ok(Arc::new(Self { scan: Arc::clone(&self.scan), stock }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.stock.execute(partition, context)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.stock.statistics_from_inputs(inputs, args)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.stock.metrics()
    }
}
