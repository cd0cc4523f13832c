//! The rules that fit a coordinator's plan to its workers.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinType, Result};
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::{HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};

use super::replicate::ReplicateJoins;
use super::scans::wants_all_workers;
use crate::operators::PlanRef;
use crate::planner::{files, partitions};
use crate::strict::BottomUpRule;

/// Puts each in its place among DataFusion's own `rules`.
pub fn add_to(rules: &mut Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>>) {
    rules.insert(0, Arc::new(BottomUpRule("split_small_files", split_small_files)));
    if let Some(at) = rules.iter().position(|rule| rule.name() == JoinSelection::new().name()) {
        rules.insert(at + 1, Arc::new(BottomUpRule("build_on_one_row", build_on_one_row)));
        rules.insert(at + 2, Arc::new(BottomUpRule("hash_scalar_subquery", hash_scalar_subquery)));
        rules.insert(at + 3, Arc::new(ReplicateJoins));
    }
    rules.push(Arc::new(BottomUpRule("sort_after_shuffle", sort_after_shuffle)));
}

/// Runs before DataFusion's own rules, so that they plan for several partitions.
fn split_small_files(plan: PlanRef, options: &ConfigOptions) -> Result<Transformed<PlanRef>> {
    let is_whole_scan = files(plan.as_ref()).is_some() && partitions(&plan) == 1;
    if !(is_whole_scan && wants_all_workers(options) && options.optimizer.repartition_file_scans) {
        return Ok(Transformed::no(plan));
    }
    let mut any_size = options.clone();
    any_size.optimizer.repartition_file_min_size = 0;
    let split = plan.repartitioned(options.execution.target_partitions, &any_size)?;
    Ok(split.map_or(Transformed::no(plan), Transformed::yes))
}

/// `JoinSelection` may take the other side for the smaller.
fn build_on_one_row(plan: PlanRef, options: &ConfigOptions) -> Result<Transformed<PlanRef>> {
    if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>()
        && matches!(join.join_type(), JoinType::Inner | JoinType::Left)
        && is_one_row(join.right())
        && wants_all_workers(options)
    {
        return join.swap_inputs().map(Transformed::yes);
    }
    Ok(Transformed::no(plan))
}

/// A subquery's value cannot be sent to workers, so `datafusion-distributed` has DataFusion join
/// its one row instead, with a nested loop. A hash join on a constant key does the same on a GPU.
fn hash_scalar_subquery(plan: PlanRef, options: &ConfigOptions) -> Result<Transformed<PlanRef>> {
    if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>()
        && matches!(join.join_type(), JoinType::Inner | JoinType::Right)
        && is_one_row(join.left())
        && wants_all_workers(options)
    {
        let (build, probe) = (Arc::clone(join.left()), Arc::clone(join.right()));
        let hashed =
            HashJoinExecBuilder::new(build, probe, vec![(lit(0), lit(0))], *join.join_type())
                .with_partition_mode(PartitionMode::CollectLeft)
                .with_filter(join.filter().cloned())
                .with_projection_ref(join.projection().clone());
        return Ok(Transformed::yes(Arc::new(hashed.build()?)));
    }
    Ok(Transformed::no(plan))
}

fn is_one_row(plan: &PlanRef) -> bool {
    match plan.downcast_ref::<AggregateExec>() {
        Some(aggregate) => aggregate.group_expr().is_true_no_grouping(),
        None if plan.is::<ProjectionExec>() => is_one_row(plan.children()[0]),
        // Statistics have answered the aggregate.
        None => plan.is::<PlaceholderRowExec>(),
    }
}

/// Rows from workers arrive in any order, so an ordered shuffle needs a sort. One sort cannot
/// restore several orders.
fn sort_after_shuffle(plan: PlanRef, _: &ConfigOptions) -> Result<Transformed<PlanRef>> {
    if let Some(exchange) = plan.downcast_ref::<RepartitionExec>()
        && let hash @ Partitioning::Hash(..) = exchange.partitioning()
        && let Some(order) = plan.output_ordering()
        && plan.equivalence_properties().oeq_class().len() <= 1
        && !plan.boundedness().is_unbounded()
    {
        let shuffle = RepartitionExec::try_new(Arc::clone(exchange.input()), hash.clone())?;
        let sort = SortExec::new(order.clone(), Arc::new(shuffle));
        return Ok(Transformed::yes(Arc::new(sort.with_preserve_partitioning(true))));
    }
    Ok(Transformed::no(plan))
}
