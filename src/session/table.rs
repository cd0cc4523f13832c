//! The `TableProvider` over a snapshot.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Constraints, DFSchemaRef, Statistics, plan_err, project_schema};
use datafusion::error::Result;
use datafusion::logical_expr::dml::{InsertOp, MergeIntoClause};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;

use super::extensions::SessionGpu;
use super::load::Snapshot;
use super::statistics::column_statistics;
use crate::planner::cached_scan;

type Plan = Arc<dyn ExecutionPlan>;

/// A read-only snapshot of a table, held in device memory. [`GpuCacheExt`](super::GpuCacheExt)
/// makes one.
///
/// Any context may register it. CPU operators, and those of another [`Gpu`](crate::Gpu), get its
/// rows through the host. The memory is freed when the last context, plan and query that use it
/// are gone.
pub struct ResidentTable {
    pub(super) snapshot: Snapshot,
    /// What a refresh reads.
    pub(super) source: Arc<dyn TableProvider>,
    /// What had the name before, and gets it back.
    pub(super) original: Option<Arc<dyn TableProvider>>,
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

impl fmt::Debug for ResidentTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResidentTable")
            .field("gpu", &self.snapshot.gpu)
            .field("rows", &self.rows())
            .field("device_bytes", &self.device_bytes())
            .finish_non_exhaustive()
    }
}

fn refuse_write() -> Result<Plan> {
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
    ) -> Result<Plan> {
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
        let scan = cached_scan(gpu, schema, &columns, rows, partitions);
        match config.get_extension::<SessionGpu>().as_deref() {
            // Another GPU's kernels cannot read these columns. A CPU operator in between keeps the
            // scan out of their region, so its rows go through the host.
            Some(SessionGpu(Some(other))) if !other.is(gpu) => {
                Ok(Arc::new(CooperativeExec::new(scan)))
            }
            _ => Ok(scan),
        }
    }

    async fn insert_into(&self, _: &dyn Session, _: Plan, _: InsertOp) -> Result<Plan> {
        refuse_write()
    }

    async fn delete_from(&self, _: &dyn Session, _: Vec<Expr>) -> Result<Plan> {
        refuse_write()
    }

    async fn update(&self, _: &dyn Session, _: Vec<(String, Expr)>, _: Vec<Expr>) -> Result<Plan> {
        refuse_write()
    }

    async fn truncate(&self, _: &dyn Session) -> Result<Plan> {
        refuse_write()
    }

    async fn merge_into(
        &self,
        _: &dyn Session,
        _: Plan,
        _: DFSchemaRef,
        _: Expr,
        _: Vec<MergeIntoClause>,
    ) -> Result<Plan> {
        refuse_write()
    }
}
