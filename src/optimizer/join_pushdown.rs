//! Pushes a join that drops most rows below the inner joins that it does not depend on.

use super::bound_plan::BoundPlan;
use super::columns::Columns;
use super::estimate::Estimate;
use crate::ir::{Join, Node};

/// Such a join keeps at most this fraction of its rows.
const MAX_SELECTIVITY: f64 = 0.5;
/// A table this small is taken to list keys, each once. If it does not, this bounds how far an
/// earlier join with it multiplies rows.
const MAX_LOOKUP_ROWS: f64 = 1000.0;

pub fn push_down_joins(mut plan: BoundPlan, columns: &Columns) -> BoundPlan {
    plan.inputs = plan.inputs.into_iter().map(|input| push_down_joins(input, columns)).collect();
    push_down(plan, columns)
}

fn push_down(mut plan: BoundPlan, columns: &Columns) -> BoundPlan {
    let Some((input, side)) = target(&plan) else { return plan };
    let mut inner = plan.inputs.remove(input);
    plan.inputs.insert(input, inner.inputs.remove(side));
    inner.inputs.insert(side, push_down(plan.estimated_again(columns), columns));
    inner.estimated_again(columns)
}

/// Where a join goes: its input that is an inner join, and the side of that one to join first.
fn target(plan: &BoundPlan) -> Option<(usize, usize)> {
    let (Node::Join(join), [build, probe]) = (&plan.node, &plan.inputs[..]) else { return None };
    let input = match join.semi_side() {
        Some(side) => side,
        // With statistics, the join graph orders inner joins.
        None if join.is_inner() && plan.estimate.lacks_statistics => {
            usize::from(probe.estimate.size.unfiltered > build.estimate.size.unfiltered)
        }
        None => return None,
    };
    let (inner, other) = (&plan.inputs[input], &plan.inputs[1 - input].estimate);
    let is_wanted = join.may_move()
        && plan.estimate.is_movable()
        && matches!(&inner.node, Node::Join(join) if join.is_inner() && join.may_move())
        && plan.estimate.size.rows < MAX_SELECTIVITY * inner.estimate.size.rows;
    let suffices = |side: &BoundPlan| {
        plan.reads.iter().all(|id| side.estimate.ids.contains(id) || other.ids.contains(id))
            && (!plan.estimate.lacks_statistics || is_safe_guess(join, other, [inner, side]))
    };
    inner.inputs.iter().position(suffices).filter(|_| is_wanted).map(|side| (input, side))
}

/// Without statistics the join may drop nothing, so `other` must be small beside what it joins, both
/// before and after the move.
fn is_safe_guess(join: &Join, other: &Estimate, partners: [&BoundPlan; 2]) -> bool {
    partners.iter().all(|partner| other.size.rows <= partner.estimate.size.rows)
        && (!join.is_inner() || other.size.unfiltered <= MAX_LOOKUP_ROWS)
}
