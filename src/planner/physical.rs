//! Questions about DataFusion's physical plans that several passes ask.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, Column, DynamicFilterPhysicalExpr, InListExpr, IsNotNullExpr, IsNullExpr,
    LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::{
    Boundedness, EmissionType, EvaluationType, SchedulingType,
};
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PiecewiseMergeJoinExec, SortMergeJoinExec,
    SymmetricHashJoinExec,
};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};

use crate::functions::{Supported, refuse};
use crate::ir::{JoinKind, Keep};
use crate::operators::PlanRef;

pub fn partitions(plan: &PlanRef) -> usize {
    plan.output_partitioning().partition_count()
}

/// Whether it is worth moving to the GPU by itself. `Policy::translate` says how, or why not.
pub fn is_offloadable(plan: &PlanRef) -> bool {
    is_join(plan) || plan.is::<AggregateExec>() || is_window(plan)
}

pub fn is_join(plan: &PlanRef) -> bool {
    plan.is::<HashJoinExec>()
        || is_nested_loop(plan)
        || plan.is::<SortMergeJoinExec>()
        || plan.is::<PiecewiseMergeJoinExec>()
        || plan.is::<SymmetricHashJoinExec>()
}

pub fn is_nested_loop(plan: &PlanRef) -> bool {
    plan.is::<NestedLoopJoinExec>() || plan.is::<CrossJoinExec>()
}

pub fn kind_of(join_type: JoinType) -> JoinKind {
    let pairs =
        |unmatched_build, unmatched_probe| JoinKind::Pairs { unmatched_build, unmatched_probe };
    match join_type {
        JoinType::Inner => pairs(false, false),
        JoinType::Left => pairs(true, false),
        JoinType::Right => pairs(false, true),
        JoinType::Full => pairs(true, true),
        JoinType::LeftSemi => JoinKind::BuildRows(Keep::Matched),
        JoinType::LeftAnti => JoinKind::BuildRows(Keep::Unmatched),
        JoinType::LeftMark => JoinKind::BuildRows(Keep::Marked),
        JoinType::RightSemi => JoinKind::ProbeRows(Keep::Matched),
        JoinType::RightAnti => JoinKind::ProbeRows(Keep::Unmatched),
        JoinType::RightMark => JoinKind::ProbeRows(Keep::Marked),
    }
}

pub fn is_window(plan: &PlanRef) -> bool {
    plan.is::<WindowAggExec>() || plan.is::<BoundedWindowAggExec>()
}

pub fn is_union(plan: &PlanRef) -> bool {
    plan.is::<UnionExec>() || plan.is::<InterleaveExec>()
}

pub fn check_bounded_inputs(plan: &dyn ExecutionPlan) -> Supported<()> {
    if plan.children().iter().any(|child| child.boundedness().is_unbounded()) {
        refuse!("its input is unbounded");
    }
    Ok(())
}

pub fn is_exchange(plan: &PlanRef) -> bool {
    plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<SortPreservingMergeExec>()
}

/// The first plan at or below `plan` that does more than move rows about.
pub fn skip_exchanges_and_sorts(mut plan: &PlanRef) -> &PlanRef {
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

pub fn has_expression(plan: &dyn ExecutionPlan, test: impl Fn(&PhysicalExprRef) -> bool) -> bool {
    let search = plan.apply_expressions(&mut |expr| {
        Ok(if test(expr) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    !matches!(search, Ok(TreeNodeRecursion::Continue))
}

pub fn files(plan: &dyn ExecutionPlan) -> Option<&FileScanConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

/// Whether an expression could fail on some row. If in doubt, the answer is yes.
pub fn may_fail(expr: &PhysicalExprRef) -> bool {
    expr.exists(|term| Ok(!never_fails_itself(term))).unwrap_or(true)
}

pub fn plan_may_fail(plan: &dyn ExecutionPlan) -> bool {
    has_expression(plan, may_fail)
        || plan.children().iter().any(|child| plan_may_fail(child.as_ref()))
}

/// Whether a predicate is made of comparisons alone, and so takes the CPU little time.
pub fn only_compares(expr: &PhysicalExprRef) -> bool {
    !expr.exists(|term| Ok(!is_part_of_comparison(term))).unwrap_or(true)
}

fn never_fails_itself(term: &PhysicalExprRef) -> bool {
    is_part_of_comparison(term)
        || term.is::<DynamicFilterPhysicalExpr>()
        || term.is::<CaseExpr>()
        || term.downcast_ref::<LikeExpr>().is_some_and(|like| like.pattern().is::<Literal>())
}

fn is_part_of_comparison(term: &PhysicalExprRef) -> bool {
    use Operator::*;
    if let Some(binary) = term.downcast_ref::<BinaryExpr>() {
        return matches!(
            binary.op(),
            And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
        );
    }
    term.is::<Column>()
        || term.is::<Literal>()
        || term.is::<ScalarSubqueryExpr>()
        || term.is::<NotExpr>()
        || term.is::<IsNullExpr>()
        || term.is::<IsNotNullExpr>()
        || term.is::<InListExpr>()
}

/// The properties of any GPU operator.
pub fn eager_properties(
    equivalences: EquivalenceProperties,
    partitions: usize,
    emission: EmissionType,
) -> Arc<PlanProperties> {
    let partitioning = Partitioning::UnknownPartitioning(partitions);
    PlanProperties::new(equivalences, partitioning, emission, Boundedness::Bounded)
        .with_evaluation_type(EvaluationType::Eager)
        .with_scheduling_type(SchedulingType::Cooperative)
        .into()
}
