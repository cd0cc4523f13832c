//! Moves the test of a build side's key set down to the scans that the probe key comes from.

use super::lower::keys::RuntimeFilter;
use super::plan::{Id, Node, Plan};
use super::rows::Planner;
use crate::ir::{Expr, JoinKind};

impl Planner {
    /// Keeps exactly the rows whose column `id` is in `set`, which should be about `share` of them.
    pub(super) fn filter_by_set(
        &self,
        mut plan: Plan,
        id: Id,
        set: &RuntimeFilter,
        share: f64,
    ) -> Plan {
        let sources = sources_of(&plan, id);
        let rows = plan.estimate.rows * share;
        if sources.iter().all(Option::is_none) {
            plan = self.filtered(plan, set.contains(self.columns[id].expr.clone()));
        } else {
            let filtered = |(input, source): (Plan, Option<Id>)| match source {
                Some(id) => self.filter_by_set(input, id, set, share),
                None => input,
            };
            plan.inputs = plan.inputs.into_iter().zip(sources).map(filtered).collect();
        }
        plan.estimate.rows = rows;
        plan
    }
}

/// For each input, a column that can be filtered instead of the plan's `id`.
fn sources_of(plan: &Plan, id: Id) -> [Option<Id>; 2] {
    let own = |input: usize| plan.inputs[input].estimate.ids.contains(&id).then_some(id);
    match &plan.node {
        Node::Scan { .. } | Node::Host { .. } | Node::TopK(_) => [None; 2],
        // Below a scan's own filters it would come first, and they are cheaper.
        Node::Filter(_) if is_filtered_scan(plan) => [None; 2],
        Node::Filter(_) | Node::Compute(_) | Node::Repeat(_) => [own(0), None],
        Node::Aggregate(grouping)
            if grouping.seeds.is_empty() && grouping.enough_groups.is_none() =>
        {
            let key = plan.new_ids.iter().zip(&grouping.keys).find(|(new, _)| **new == id);
            [key.map(|(_, key)| key).and_then(Expr::as_column), None]
        }
        Node::Aggregate(_) => [None; 2],
        Node::Join(node) if node.join.lists_candidates => [None; 2],
        Node::Join(node) if node.is_inner() || node.semi_side().is_some() => {
            match node.keys().find(|&(build, probe)| id == build || id == probe) {
                Some((build, probe)) => [Some(build), Some(probe)],
                None => [own(0), own(1)],
            }
        }
        Node::Join(node) => match node.join.kind {
            JoinKind::BuildRows(_)
            | JoinKind::NotIn
            | JoinKind::Pairs { unmatched_probe: false, .. } => [own(0), None],
            JoinKind::ProbeRows(_) | JoinKind::Pairs { unmatched_build: false, .. } => {
                [None, own(1)]
            }
            JoinKind::Pairs { .. } => [None; 2],
        },
    }
}

fn is_filtered_scan(plan: &Plan) -> bool {
    match plan.node {
        Node::Filter(_) => is_filtered_scan(&plan.inputs[0]),
        _ => plan.inputs.is_empty(),
    }
}
