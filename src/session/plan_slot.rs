//! Where a remembered plan waits between its runs. A plan holds its tables' columns, so each of
//! those tables closes the slot when it is dropped.

use std::sync::{Arc, Weak};

use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use parking_lot::Mutex;

use crate::operators::PlanRef;
use crate::planner::has_expression;

#[derive(Default)]
pub struct PlanSlot(Mutex<State>);

#[derive(Default)]
struct State {
    /// `None` also while it runs, since a plan has one run at a time.
    plan: Option<PlanRef>,
    is_closed: bool,
}

impl PlanSlot {
    pub fn take(&self) -> Option<PlanRef> {
        self.0.lock().plan.take()
    }

    pub fn put(&self, plan: PlanRef) {
        let mut state = self.0.lock();
        state.plan = (!state.is_closed).then_some(plan);
    }

    pub fn is_closed(&self) -> bool {
        self.0.lock().is_closed
    }
}

/// Those of the plans that read one table.
#[derive(Default)]
pub struct PlanSlots(Mutex<Vec<Weak<PlanSlot>>>);

impl PlanSlots {
    pub fn add(&self, slot: &Arc<PlanSlot>) {
        let mut slots = self.0.lock();
        slots.retain(|slot| slot.strong_count() > 0);
        slots.push(Arc::downgrade(slot));
    }
}

impl Drop for PlanSlots {
    fn drop(&mut self) {
        for slot in self.0.get_mut().iter().filter_map(Weak::upgrade) {
            *slot.0.lock() = State { plan: None, is_closed: true };
        }
    }
}

/// A reset leaves an operator that reads a dynamic filter with the last run's.
pub fn can_run_again(plan: &PlanRef) -> bool {
    let reads_filter = |node: &PlanRef| {
        let own = node.dynamic_expressions_produced();
        let is_anothers = |term: &PhysicalExprRef| {
            let is_own = own.iter().any(|own| own.expression_id() == term.expression_id());
            Ok(term.is::<DynamicFilterPhysicalExpr>() && !is_own)
        };
        Ok(has_expression(node.as_ref(), |expr| expr.exists(is_anothers).unwrap_or(true)))
    };
    !plan.exists(reads_filter).unwrap_or(true)
}
