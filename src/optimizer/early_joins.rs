//! Moves a join that drops most rows below the inner joins that it does not depend on.

use std::mem;

use super::estimate::Estimate;
use super::plan::{Ids, JoinNode, Node, Plan};
use super::rows::Planner;

/// The share of its rows that such a join keeps, at most.
const EARLY_SHARE: f64 = 0.5;
/// A table this small is taken to list keys, each once. If it does not, this bounds how far an early
/// join with it multiplies rows.
const MOST_LOOKUP_ROWS: f64 = 1000.0;

impl Planner {
    pub(super) fn with_early_joins(&self, mut plan: Plan) -> Plan {
        let inputs = mem::take(&mut plan.inputs).into_iter();
        plan.inputs = inputs.map(|input| self.with_early_joins(input)).collect();
        self.sunk(plan)
    }

    fn sunk(&self, mut plan: Plan) -> Plan {
        let reads = plan.node.needs(&Ids::new());
        let Some(Place { kept, side }) = place_below(&plan, &reads) else { return plan };
        let mut inner = plan.inputs.remove(kept);
        plan.inputs.insert(kept, inner.inputs.remove(side));
        inner.inputs.insert(side, self.sunk(self.estimated_again(plan)));
        self.estimated_again(inner)
    }

    fn estimated_again(&self, Plan { node, inputs, new_ids, counted, .. }: Plan) -> Plan {
        Plan { counted, ..self.plan(node, inputs, new_ids) }
    }
}

struct Place {
    /// The input that is an inner join.
    kept: usize,
    /// The one of its own inputs to join first.
    side: usize,
}

fn place_below(plan: &Plan, reads: &Ids) -> Option<Place> {
    let (Node::Join(join), [build, probe]) = (&plan.node, &plan.inputs[..]) else { return None };
    let kept = match join.semi_side() {
        Some(side) => side,
        // With statistics, inner joins are ordered by a search.
        None if join.is_inner() && plan.estimate.reads_host => {
            usize::from(probe.estimate.unfiltered > build.estimate.unfiltered)
        }
        None => return None,
    };
    let (inner, other) = (&plan.inputs[kept], &plan.inputs[1 - kept].estimate);
    let is_wanted = join.may_move()
        && plan.estimate.is_movable()
        && matches!(&inner.node, Node::Join(node) if node.is_inner() && node.may_move())
        && plan.estimate.rows < EARLY_SHARE * inner.estimate.rows;
    let suffices = |input: &Plan| {
        reads.iter().all(|id| input.estimate.ids.contains(id) || other.ids.contains(id))
            && (!plan.estimate.reads_host || is_safe_guess(join, other, [inner, input]))
    };
    inner.inputs.iter().position(suffices).filter(|_| is_wanted).map(|side| Place { kept, side })
}

/// Without statistics the join may drop nothing, so `other` must be small beside what it joins, both
/// before and after the move.
fn is_safe_guess(join: &JoinNode, other: &Estimate, partners: [&Plan; 2]) -> bool {
    partners.iter().all(|partner| other.rows <= partner.estimate.rows)
        && (!join.is_inner() || other.unfiltered <= MOST_LOOKUP_ROWS)
}
