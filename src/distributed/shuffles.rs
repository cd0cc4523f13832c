//! Keeps the order that a plan expects of a shuffle.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};

type Plan = Arc<dyn ExecutionPlan>;

/// Sorts after each ordered shuffle, since rows from workers arrive in any order. It runs after
/// DataFusion's own rules.
#[derive(Debug)]
pub struct SortAfterShuffles;

impl PhysicalOptimizerRule for SortAfterShuffles {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(sort_if_ordered).data()
    }

    fn name(&self) -> &str {
        "SortAfterShuffles"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// One sort cannot restore several orders.
fn has_several_orders(plan: &Plan) -> bool {
    plan.equivalence_properties().oeq_class().len() > 1
}

fn sort_if_ordered(plan: Plan) -> Result<Transformed<Plan>> {
    if let Some(exchange) = plan.downcast_ref::<RepartitionExec>()
        && let hash @ Partitioning::Hash(..) = exchange.partitioning()
        && let Some(order) = plan.output_ordering()
        && !has_several_orders(&plan)
        && !plan.boundedness().is_unbounded()
    {
        let shuffle = RepartitionExec::try_new(Arc::clone(exchange.input()), hash.clone())?;
        let sort = SortExec::new(order.clone(), Arc::new(shuffle));
        return Ok(Transformed::yes(Arc::new(sort.with_preserve_partitioning(true))));
    }
    Ok(Transformed::no(plan))
}
