//! Checks a plan's ordering: the sort orders and the constant columns of each partition. DataFusion
//! has dropped sorts on the strength of these, but they are not encoded. A worker infers them anew,
//! and keeps only those that it knows of.
//!
//! The other properties need no check. Equalities, constraints and constants that all partitions
//! share hold of the rows, wherever they go. Hash partitions are made by DataFusion's own router,
//! and a scan that declares its partitions is [not split](crate::distributed::scans::task_count).

use datafusion::physical_expr::{AcrossPartitions, ConstExpr};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion_distributed::{NetworkBoundaryExt, NetworkCoalesceExec};

use crate::functions::{Supported, refuse};
use crate::operators::PlanRef;
use crate::planner::partitions;

pub fn check(plan: &PlanRef, copy: Option<&PlanRef>, order_matters: bool) -> Supported<()> {
    for (input, required) in plan.children().into_iter().zip(plan.required_input_ordering()) {
        let known = input.equivalence_properties();
        if let Some(required) = required.filter(|_| !plan.is::<AggregateExec>())
            && !known.ordering_satisfy_requirement(required.into_single())?
        {
            refuse!("its input would lose its order");
        }
    }
    if !order_matters || !has_order_or_constants(plan) {
        return Ok(());
    }
    let senders = plan.as_network_boundary().map_or(0, |edge| edge.input_stage().task_count());
    if senders > 1 && !plan.is::<NetworkCoalesceExec>() {
        refuse!("rows from several workers arrive in no order");
    }
    // These make their rows in any order that they believe they may, on a GPU or a CPU.
    if let Some(copy) = copy.filter(|_| plan.is::<HashJoinExec>() || plan.is::<AggregateExec>())
        && (!is_preserved_by(plan, copy) || rests_on_split_union(plan))
    {
        refuse!("they would not know of the order or the constants that the query relies on");
    }
    Ok(())
}

/// Whether the ordering of the input `at` matters, given whether the operator's own does.
pub fn rely_on_input(plan: &PlanRef, at: usize, order_matters: bool, is_on_worker: bool) -> bool {
    let is_exchange = plan.is::<RepartitionExec>() || plan.is::<CoalescePartitionsExec>();
    if is_exchange && !has_order_or_constants(plan) && partitions(plan.children()[0]) > 1 {
        return false;
    }
    // A worker's sort or aggregate goes by what the worker knows. The coordinator's believe the plan.
    if !is_on_worker {
        true
    } else if plan.is::<SortExec>() {
        false
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        order_matters || aggregate.aggr_expr().iter().any(|call| !call.order_bys().is_empty())
    } else {
        let is_limit = plan.fetch().is_some() || plan.is::<GlobalLimitExec>();
        order_matters || is_limit || plan.required_input_ordering()[at].is_some()
    }
}

/// Whether `other` has every order and constant that `plan` has.
pub fn is_preserved_by(plan: &PlanRef, other: &PlanRef) -> bool {
    let known = other.equivalence_properties();
    let mut orders = plan.equivalence_properties().oeq_class().iter();
    orders.all(|order| known.ordering_satisfy(order.clone()).unwrap_or(false))
        && constants(plan).all(|constant| known.is_expr_constant(&constant.expr).is_some())
}

/// Each task runs some of its inputs, and gets empty ones with no ordering in place of the others.
pub fn is_split_union(plan: &PlanRef) -> bool {
    plan.name() == "ChildrenIsolatorUnionExec"
}

fn rests_on_split_union(plan: &PlanRef) -> bool {
    let passes_on =
        has_order_or_constants(plan) && !plan.is::<SortExec>() && !plan.is_network_boundary();
    passes_on && (is_split_union(plan) || plan.children().into_iter().any(rests_on_split_union))
}

fn has_order_or_constants(plan: &PlanRef) -> bool {
    plan.output_ordering().is_some() || constants(plan).next().is_some()
}

fn constants(plan: &PlanRef) -> impl Iterator<Item = ConstExpr> {
    let all = plan.equivalence_properties().constants().into_iter();
    all.filter(|constant| constant.across_partitions == AcrossPartitions::Heterogeneous)
}
