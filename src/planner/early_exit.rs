//! Finds the aggregates that DataFusion may stop early, because they stream their groups
//! and a limit is above them. The GPU would read rows that DataFusion never sees.

use std::sync::Arc;

use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlanProperties, InputOrderMode};

use super::aggregate::enough_groups;
use super::physical::PlanRef;

#[derive(Default)]
pub struct EarlyExits(Vec<PlanRef>);

impl EarlyExits {
    pub fn find(root: &PlanRef) -> Self {
        let mut found = Self::default();
        found.visit(root, false);
        found
    }

    pub fn contains(&self, plan: &PlanRef) -> bool {
        self.0.iter().any(|found| Arc::ptr_eq(found, plan))
    }

    fn visit(&mut self, plan: &PlanRef, is_under_limit: bool) {
        let mut is_limited = is_under_limit || plan.fetch().is_some();
        if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
            is_limited &= *aggregate.input_order_mode() != InputOrderMode::Linear;
            self.0.extend(is_limited.then(|| Arc::clone(plan)));
            is_limited |= enough_groups(aggregate).is_some();
        } else if let Some(sort) = plan.downcast_ref::<SortExec>() {
            // A top-k sort ends early if its input is sorted by its first key.
            let input = sort.input().equivalence_properties();
            is_limited &= input.ordering_satisfy([sort.expr().first().clone()]).unwrap_or(true);
        }
        for (index, child) in plan.children().into_iter().enumerate() {
            let is_build_side = index == 0 && plan.is::<HashJoinExec>();
            self.visit(child, is_limited && !is_build_side);
        }
    }
}
