//! Walks the tree, and gives each join its place, its sides and its method.

use super::Planner;
use super::cost::SCAN;
use super::estimate::Profile;
use super::order::is_in_block;
use super::plan::{Ids, JoinNode, Node, Plan};

/// A semi join that keeps less than this share of its rows goes before the joins below it.
const EARLY_SHARE: f64 = 0.5;

impl Planner {
    /// `needed` has all the columns that anything above `plan` reads.
    pub(super) fn optimize(&self, plan: Plan, needed: &Ids) -> Plan {
        let mut plan = self.with_semi_join_first(plan);
        let tallied = std::mem::take(&mut plan.tallied);
        let mut best = match is_in_block(&plan) {
            true => self.order_block(plan, needed),
            false => self.optimize_in_place(plan, needed),
        };
        best.tallied.extend(tallied);
        best
    }

    fn optimize_in_place(
        &self,
        Plan { mut node, inputs, new_ids, .. }: Plan,
        needed: &Ids,
    ) -> Plan {
        let below = node.needs(needed);
        let mut inputs: Vec<_> =
            inputs.into_iter().map(|input| self.optimize(input, &below)).collect();
        if let (Node::Join(node), [first, second]) = (&mut node, &mut inputs[..]) {
            let chosen = |mut node: JoinNode, build: &Profile, probe: &Profile| {
                node.choice = self.choose(&node, build, probe, |id| needed.contains(&id));
                (node.choice.cost + SCAN * probe.scanned, node)
            };
            let (cost, as_it_is) = chosen(node.clone(), &first.profile, &second.profile);
            let may_swap =
                node.is_free() && !first.profile.reads_host && second.profile.is_movable();
            *node = match may_swap.then(|| chosen(node.mirrored(), &second.profile, &first.profile))
            {
                Some((other_cost, mirrored)) if other_cost < cost => {
                    std::mem::swap(first, second);
                    mirrored
                }
                _ => as_it_is,
            };
        }
        self.plan(node, inputs, new_ids)
    }

    /// Turns a selective semi join of an inner join into an inner join of a semi join.
    fn with_semi_join_first(&self, mut plan: Plan) -> Plan {
        let reads = plan.node.needs(&Ids::new());
        let Node::Join(semi) = &plan.node else { return plan };
        let Some(kept) = semi.semi_side().filter(|_| semi.is_free() && plan.profile.is_movable())
        else {
            return plan;
        };
        let (rows, other) = (&plan.inputs[kept], &plan.inputs[1 - kept]);
        let is_selective = plan.profile.rows < EARLY_SHARE * rows.profile.rows;
        let suffices = |input: &Plan| {
            reads.iter().all(|id| input.profile.ids.contains(id) || other.profile.ids.contains(id))
        };
        let is_join = matches!(rows.node, Node::Join(_)) && is_in_block(rows);
        let Some(side) = rows.inputs.iter().position(suffices).filter(|_| is_selective && is_join)
        else {
            return plan;
        };
        let mut inner = plan.inputs.remove(kept);
        plan.inputs.insert(kept, inner.inputs.remove(side));
        inner.inputs.insert(side, self.with_semi_join_first(self.estimated_again(plan)));
        self.estimated_again(inner)
    }

    fn estimated_again(&self, Plan { node, inputs, new_ids, tallied, .. }: Plan) -> Plan {
        Plan { tallied, ..self.plan(node, inputs, new_ids) }
    }
}
