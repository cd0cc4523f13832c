//! Questions about DataFusion's physical plans that several passes ask.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};

pub type PlanRef = Arc<dyn ExecutionPlan>;

pub fn partitions(plan: &PlanRef) -> usize {
    plan.output_partitioning().partition_count()
}

pub fn is_exchange(plan: &PlanRef) -> bool {
    plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<SortPreservingMergeExec>()
}

/// The first plan at or below `plan` that does more than move rows about.
pub fn skip_exchanges(mut plan: &PlanRef) -> &PlanRef {
    while (is_exchange(plan) || plan.is::<SortExec>()) && plan.fetch().is_none() {
        plan = plan.children()[0];
    }
    plan
}

/// Steps over a repartition that promises nothing but a number of partitions.
pub fn skip_round_robin(plan: &PlanRef) -> &PlanRef {
    let exchange = plan.downcast_ref::<RepartitionExec>();
    let is_round_robin = matches!(plan.output_partitioning(), Partitioning::RoundRobinBatch(_));
    exchange.filter(|_| is_round_robin).map_or(plan, RepartitionExec::input)
}

/// Whether one of the operator's own expressions passes `test`.
pub fn has_expression(plan: &dyn ExecutionPlan, test: impl Fn(&PhysicalExprRef) -> bool) -> bool {
    let search = plan.apply_expressions(&mut |expr| {
        Ok(if test(expr) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    !matches!(search, Ok(TreeNodeRecursion::Continue))
}

/// `None` unless `plan` scans files.
pub fn files(plan: &dyn ExecutionPlan) -> Option<&FileScanConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}
