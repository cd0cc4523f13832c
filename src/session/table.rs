//! The `TableProvider` over a snapshot.

use std::sync::Arc;

use arrow::array::{ArrayData, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{
    ColumnStatistics, Constraints, DFSchemaRef, Result, ScalarValue, Statistics, plan_err,
    project_schema,
};
use datafusion::logical_expr::dml::{InsertOp, MergeIntoClause};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::coop::CooperativeExec;

use super::host_copy::HostCopy;
use super::load::Snapshot;
use super::plan_slot::PlanSlots;
use super::session_gpu::SessionGpu;
use crate::column::{Encoding, ResidentColumn, is_row_encoded};
use crate::operators::PlanRef;
use crate::planner::cached_scan;

/// A read-only snapshot of a table, held in device memory. [`GpuCacheExt`](super::GpuCacheExt)
/// makes one.
///
/// Any context may register it. CPU operators, and those of another [`Gpu`](crate::Gpu), get its
/// rows through the host. The memory is freed when the last context, plan and query that use it
/// are gone.
#[derive(derive_more::Debug)]
#[debug("ResidentTable {{ rows: {}, device_bytes: {}, .. }}", self.rows(), self.device_bytes())]
pub struct ResidentTable {
    pub(super) snapshot: Snapshot,
    pub(super) host_copy: Option<HostCopy>,
    /// What a refresh reads.
    pub(crate) source: Arc<dyn TableProvider>,
    /// What had the name before, and gets it back.
    pub(crate) original: Option<Arc<dyn TableProvider>>,
    pub(super) plans: PlanSlots,
}

impl ResidentTable {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.snapshot.rows
    }

    /// The device memory that it holds, which counts against its [`Gpu`](crate::Gpu)'s limit.
    pub fn device_bytes(&self) -> usize {
        self.snapshot.columns.iter().map(|column| column.device_bytes()).sum()
    }
}

fn refuse_write() -> Result<PlanRef> {
    plan_err!(
        "the table is cached on the GPU, as a read-only snapshot. \
         Uncache it with uncache_from_gpu, write, and cache it again"
    )
}

#[async_trait]
impl TableProvider for ResidentTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.snapshot.schema)
    }

    fn constraints(&self) -> Option<&Constraints> {
        self.source.constraints()
    }

    fn table_type(&self) -> TableType {
        self.original.as_ref().map_or(TableType::Base, |original| original.table_type())
    }

    fn statistics(&self) -> Option<Statistics> {
        let Snapshot { schema, rows, columns, .. } = &self.snapshot;
        let columns = columns.iter().zip(schema.fields());
        let mut statistics = Statistics {
            num_rows: Precision::Exact(*rows),
            total_byte_size: Precision::Absent,
            column_statistics: columns
                .map(|(column, field)| column_statistics(column, field.data_type()))
                .collect(),
        };
        statistics.calculate_total_byte_size(schema);
        Some(statistics)
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<PlanRef> {
        let Snapshot { gpu, schema, rows, columns } = &self.snapshot;
        if let Some(cause) = gpu.sticky_error() {
            return plan_err!(
                "a cached table was lost with its GPU ({cause}), and must be loaded again after a \
                 restart. Until then, uncache it with uncache_from_gpu to read its source"
            );
        }
        let schema = project_schema(schema, projection)?;
        let columns = match projection {
            Some(indices) => indices.iter().map(|&index| Arc::clone(&columns[index])).collect(),
            None => columns.clone(),
        };
        let rows = limit.map_or(*rows, |limit| limit.min(*rows));
        // No more partitions than batches, so that a small table keeps its order.
        let config = state.config();
        let partitions = rows.div_ceil(config.batch_size()).min(config.target_partitions()).max(1);
        let on_host = self.host_copy.as_ref().map(|copy| copy.scan(projection, rows, partitions));
        let scan = cached_scan(gpu, schema, &columns, rows, partitions, on_host);
        match config.get_extension::<SessionGpu>().as_deref() {
            // Another GPU's kernels cannot read these columns. A CPU operator in between keeps the
            // scan out of their region, so its rows go through the host.
            Some(SessionGpu(Some(other))) if !other.is(gpu) => {
                Ok(Arc::new(CooperativeExec::new(scan)))
            }
            _ => Ok(scan),
        }
    }

    async fn insert_into(&self, _: &dyn Session, _: PlanRef, _: InsertOp) -> Result<PlanRef> {
        refuse_write()
    }

    async fn delete_from(&self, _: &dyn Session, _: Vec<Expr>) -> Result<PlanRef> {
        refuse_write()
    }

    async fn update(
        &self,
        _: &dyn Session,
        _: Vec<(String, Expr)>,
        _: Vec<Expr>,
    ) -> Result<PlanRef> {
        refuse_write()
    }

    async fn truncate(&self, _: &dyn Session) -> Result<PlanRef> {
        refuse_write()
    }

    async fn merge_into(
        &self,
        _: &dyn Session,
        _: PlanRef,
        _: DFSchemaRef,
        _: Expr,
        _: Vec<MergeIntoClause>,
    ) -> Result<PlanRef> {
        refuse_write()
    }
}

fn column_statistics(column: &ResidentColumn, data_type: &DataType) -> ColumnStatistics {
    let unknown = ColumnStatistics::new_unknown();
    // The device may not see such a column's NULLs or equal values as SQL does.
    if is_row_encoded(data_type) {
        return unknown;
    }
    let statistics = &column.statistics;
    let is_counted = statistics.is_unique
        || statistics.longest_run.is_some()
        || matches!(column.encoding, Encoding::Dictionary { .. });
    let distinct = if is_counted { Precision::Exact } else { Precision::Inexact };
    let range = statistics.range.as_ref().filter(|_| statistics.nulls < column.rows);
    let exact = |end: Option<&i128>| {
        end.and_then(|&end| scalar(end, data_type)).map_or(Precision::Absent, Precision::Exact)
    };
    unknown
        .with_null_count(Precision::Exact(statistics.nulls))
        .with_distinct_count(distinct(statistics.distinct))
        .with_min_value(exact(range.map(|range| range.start())))
        .with_max_value(exact(range.map(|range| range.end())))
}

/// The value of `data_type` that is stored as `number`.
fn scalar(number: i128, data_type: &DataType) -> Option<ScalarValue> {
    if *data_type == DataType::Boolean {
        return Some((number != 0).into());
    }
    let bytes = Buffer::from_slice_ref([number]).slice_with_length(0, data_type.primitive_width()?);
    let data = ArrayData::builder(data_type.clone()).len(1).add_buffer(bytes).build().ok()?;
    ScalarValue::try_from_array(&make_array(data), 0).ok()
}
