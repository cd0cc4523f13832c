//! Builds a plan of GPU operators by hand, as an engine with its own planner would: no SQL, no rule.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, record_batch};
use datafusion::arrow::datatypes as arrow_schema;
use datafusion::arrow::util::pretty::print_batches;
use datafusion::common::JoinType;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::joins::HashJoinExecBuilder;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion_cuda::{Gpu, GpuAggregateExec, GpuHashJoinExec};

#[tokio::main]
async fn main() -> Result<()> {
    let plan = sales_by_city(&Gpu::open(0)?)?;
    Ok(print_batches(&collect(plan, Arc::default()).await?)?)
}

fn scan(batch: RecordBatch) -> Result<Arc<dyn ExecutionPlan>> {
    let schema = batch.schema();
    Ok(MemorySourceConfig::try_new_exec(&[vec![batch]], schema, None)?)
}

/// DataFusion's own operators describe the work. The join's rows stay on the device.
fn sales_by_city(gpu: &Gpu) -> Result<Arc<dyn ExecutionPlan>> {
    let shops =
        scan(record_batch!(("id", Int32, [1, 2, 3]), ("city", Utf8, ["Oslo", "Lima", "Oslo"]))?)?;
    let sales =
        scan(record_batch!(("shop", Int32, [1, 3, 2, 1]), ("amount", Int64, [10, 20, 5, 30]))?)?;

    let on = vec![(col("id", &shops.schema())?, col("shop", &sales.schema())?)];
    let join = HashJoinExecBuilder::new(shops, sales, on, JoinType::Inner).build()?;
    let join = Arc::new(GpuHashJoinExec::try_new(gpu, &join)?);

    let schema = join.schema();
    let keys = PhysicalGroupBy::new_single(vec![(col("city", &schema)?, "city".into())]);
    let sum = AggregateExprBuilder::new(sum_udaf(), vec![col("amount", &schema)?]);
    let sum = Arc::new(sum.schema(Arc::clone(&schema)).alias("total").build()?);
    let aggregate =
        AggregateExec::try_new(AggregateMode::Single, keys, vec![sum], vec![None], join, schema)?;
    Ok(Arc::new(GpuAggregateExec::try_new(gpu, &aggregate)?))
}

#[cfg(feature = "testing")]
#[tokio::test]
async fn a_plan_built_by_hand() {
    let gpu = datafusion_cuda::GpuOptions::default().open_for_tests(7);
    let plan = sales_by_city(&gpu).unwrap();
    let rows = collect(Arc::clone(&plan), Arc::default()).await.unwrap();
    let expected = [
        "+------+-------+",
        "| city | total |",
        "+------+-------+",
        "| Lima | 5     |",
        "| Oslo | 60    |",
        "+------+-------+",
    ];
    datafusion::assert_batches_sorted_eq!(expected, &rows);
    assert_eq!([plan.name(), plan.children()[0].name()], ["GpuAggregateExec", "GpuHashJoinExec"]);
    assert!(plan.metrics().unwrap().sum_by_name("kernel_launches").unwrap().as_usize() > 0);
}
