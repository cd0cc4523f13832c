//! Walks the tree, and gives each join its place, its sides and its method.

use super::cost::SCAN;
use super::estimate::Estimate;
use super::order::is_in_block;
use super::plan::{Ids, JoinNode, Node, Plan};
use super::rows::Planner;
use crate::column::Type;
use crate::ir::INDEX_BYTES;

/// Without statistics the estimates are rough, so DataFusion's sides stand unless they are far off.
const SWAP_MARGIN: f64 = 2.0;
/// The new build side may be this many times larger, if its filters turn out to drop nothing.
const MOST_SWAP_LOSS: f64 = 8.0;
/// A guess at a string's length.
const STRING_BYTES: usize = 32;

impl Planner {
    /// `needed` has all the columns that anything above `plan` reads.
    pub(super) fn optimize(&self, mut plan: Plan, needed: &Ids) -> Plan {
        let counted = std::mem::take(&mut plan.counted);
        let mut best = match is_in_block(&plan) {
            true => self.order_block(plan, needed),
            false => self.optimize_in_place(plan, needed),
        };
        best.counted.extend(counted);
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
            if self.is_better_mirrored(node, &first.estimate, &second.estimate, needed) {
                *node = node.mirrored();
                std::mem::swap(first, second);
            }
            node.choice =
                self.choose(node, &first.estimate, &second.estimate, |id| needed.contains(&id));
        }
        self.plan(node, inputs, new_ids)
    }

    fn is_better_mirrored(
        &self,
        node: &JoinNode,
        build: &Estimate,
        probe: &Estimate,
        needed: &Ids,
    ) -> bool {
        if !node.may_move() || !probe.is_movable() || !build.is_movable() {
            return false;
        }
        // Uploads take the same time either way, but a smaller build side needs less memory.
        if build.reads_host || probe.reads_host {
            return build.rows > SWAP_MARGIN * probe.rows
                && self.build_bytes(build, needed) > self.build_bytes(probe, needed)
                && probe.unfiltered <= MOST_SWAP_LOSS * build.unfiltered;
        }
        let cost = |node: &JoinNode, build, probe: &Estimate| {
            self.choose(node, build, probe, |id| needed.contains(&id)).cost + SCAN * probe.scanned
        };
        cost(&node.mirrored(), probe, build) < cost(node, build, probe)
    }

    fn build_bytes(&self, side: &Estimate, needed: &Ids) -> f64 {
        let types =
            side.ids.iter().filter(|id| needed.contains(id)).map(|&id| self.columns[id].expr.ty);
        let payload = types.map(|ty| ty.bytes() + if ty == Type::Text { STRING_BYTES } else { 0 });
        side.rows * (INDEX_BYTES + payload.sum::<usize>()) as f64
    }
}
