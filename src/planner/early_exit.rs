//! Finds the filters, unions, aggregates, windows and sort-merge joins that DataFusion may stop early, because they stream their rows
//! and a limit is above them. The GPU would read rows that DataFusion never sees.

use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlanProperties, InputOrderMode};

use super::aggregate::soft_limit;
use super::physical::{is_nested_loop, is_union, is_window};
use crate::operators::PlanRef;

pub fn early_exits(root: &PlanRef) -> Vec<&PlanRef> {
    let (mut found, mut open) = (Vec::new(), vec![(root, false)]);
    while let Some((plan, is_under_limit)) = open.pop() {
        let mut is_limited = is_under_limit || plan.fetch().is_some();
        if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
            is_limited &= *aggregate.input_order_mode() != InputOrderMode::Linear;
            found.extend(is_limited.then_some(plan));
            is_limited |= soft_limit(aggregate).is_some();
        } else if let Some(sort) = plan.downcast_ref::<SortExec>() {
            // A top-k sort ends early if its input is sorted by its first key.
            let input = sort.input().equivalence_properties();
            is_limited &= input.ordering_satisfy([sort.expr().first().clone()]).unwrap_or(true);
        } else if is_window(plan) || plan.is::<SortMergeJoinExec>() {
            is_limited &= plan.pipeline_behavior() == EmissionType::Incremental;
            found.extend(is_limited.then_some(plan));
        } else if plan.is::<FilterExec>() || is_union(plan) {
            found.extend(is_limited.then_some(plan));
        }
        for (index, child) in plan.children().into_iter().enumerate() {
            let is_build_side = index == 0 && (plan.is::<HashJoinExec>() || is_nested_loop(plan));
            open.push((child, is_limited && !is_build_side));
        }
    }
    found
}
