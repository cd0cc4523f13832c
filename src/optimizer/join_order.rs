//! Gives each join its place, its sides and its strategy.
//!
//! Connected inner joins are ordered together, as a [`JoinGraph`], if statistics or footers describe
//! their keys. Any other join stays where it is, and may only swap its sides.

use std::mem;

use super::bound_plan::{BoundPlan, exactly};
use super::columns::{Columns, Ids};
use super::estimate::Estimate;
use super::join_graph::{JoinGraph, is_reorderable};
use super::join_method::{CostModel, SCAN};
use crate::column::Type;
use crate::ir::{INDEX_BYTES, Join, JoinKind, Node};

/// Without statistics the estimates are rough, so DataFusion's sides stand unless they are far off.
const SWAP_MARGIN: f64 = 2.0;
const STRING_BYTES: usize = 32;

/// `needed` has all the columns that anything above `plan` reads.
pub fn order_joins(mut plan: BoundPlan, needed: &Ids, model: &mut CostModel) -> BoundPlan {
    let counted_operators = mem::take(&mut plan.counted_operators);
    let mut best = if is_reorderable(&plan, model.columns) {
        let (graph, relations) = JoinGraph::extract(plan, model.columns);
        let below = graph.readers().flat_map(|(ids, _)| ids).chain(needed).copied().collect();
        let relations = relations.into_iter().map(|relation| order_joins(relation, &below, model));
        graph.best_plan(relations.collect(), needed, model)
    } else {
        order_below(plan, needed, model)
    };
    best.counted_operators.extend(counted_operators);
    best
}

/// For a node that stays where it is.
fn order_below(mut plan: BoundPlan, needed: &Ids, model: &mut CostModel) -> BoundPlan {
    let below = plan.needed_below(needed);
    plan.inputs = plan.inputs.into_iter().map(|input| order_joins(input, &below, model)).collect();
    let Node::Join(mut join) = plan.node else { return plan.estimated_again(model.columns) };
    let [mut build, mut probe] = exactly(plan.inputs);
    if is_better_swapped(&join, &build.estimate, &probe.estimate, needed, model) {
        (join, build, probe) = (swapped(&join), probe, build);
    }
    let strategy = model.choose(&join, &build.estimate, &probe.estimate, |id| needed.contains(&id));
    model.reserved += strategy.bytes;
    BoundPlan::join(join, strategy, [build, probe], plan.new_ids, model.columns)
}

fn is_better_swapped(
    join: &Join,
    build: &Estimate,
    probe: &Estimate,
    needed: &Ids,
    model: &CostModel,
) -> bool {
    if !join.may_move() || !probe.is_movable() || !build.is_movable() {
        return false;
    }
    // Uploads take the same time either way, but a smaller build side needs less memory.
    if build.lacks_statistics || probe.lacks_statistics {
        let bytes = |side| hash_table_bytes(side, needed, model.columns);
        return build.size.rows > SWAP_MARGIN * probe.size.rows
            && bytes(build) > bytes(probe)
            && probe.may_be_build_side_of(build);
    }
    let cost = |join: &Join, build, probe: &Estimate| {
        model.choose(join, build, probe, |id| needed.contains(&id)).cost + SCAN * probe.scanned
    };
    cost(&swapped(join), probe, build) < cost(join, build, probe)
}

fn hash_table_bytes(side: &Estimate, needed: &Ids, columns: &Columns) -> f64 {
    let types = side.ids.iter().filter(|id| needed.contains(id)).map(|&id| columns[id].expr.ty);
    let payload = types.map(|ty| ty.bytes() + if ty == Type::Text { STRING_BYTES } else { 0 });
    side.size.rows * (INDEX_BYTES + payload.sum::<usize>()) as f64
}

fn swapped(join: &Join) -> Join {
    let kind = match join.kind {
        JoinKind::Pairs { unmatched_build, unmatched_probe } => {
            JoinKind::Pairs { unmatched_build: unmatched_probe, unmatched_probe: unmatched_build }
        }
        JoinKind::BuildRows(keep) => JoinKind::ProbeRows(keep),
        JoinKind::ProbeRows(keep) => JoinKind::BuildRows(keep),
        JoinKind::NotIn => unreachable!("NOT IN keeps its sides"),
    };
    let join = join.clone();
    // Its bounds would prune what is now the build side, which has been read by then. The new probe
    // side gets others.
    let bounds = Vec::new();
    Join { kind, build_keys: join.probe_keys, probe_keys: join.build_keys, bounds, ..join }
}
