//! Turns the tree into a program.
//!
//! A [`Flow`] is a stream of rows being described. Filters, projections and probes extend it; a
//! join's build side, an aggregate and the output end it, as a stage of a [`Program`].

mod aggregate;
mod assemble;
pub mod build_side;
mod dictionary_filters;
mod flow;
mod join;
pub mod keys;
mod materialize;
mod measures;
mod top_k;

use super::plan::{Id, Ids, JoinNode, Node, Plan, ids_in};
use super::rows::Planner;
use crate::ir::{Expr, Join, JoinKind, Program};
use build_side::Strategy;
use flow::Flow;

/// Too few slots cost a second pass, and too many only their clearing. Statistics are close, and
/// guesses at filters are not.
const DISTINCT_MARGIN: f64 = 1.1;
const ROWS_MARGIN: f64 = 2.0;

pub struct Lowered {
    flow: Flow,
    /// Of the flow's columns.
    ids: Vec<Id>,
}

impl Lowered {
    pub fn select(self, exprs: &[Expr]) -> Flow {
        let exprs: Vec<_> = exprs.iter().map(|expr| placed(expr, &self.ids)).collect();
        self.flow.project(&exprs)
    }
}

/// Over columns in these positions.
fn placed(expr: &Expr, ids: &[Id]) -> Expr {
    expr.replace(&mut |part| {
        let id = part.as_column()?;
        let position = ids.iter().position(|&other| other == id).expect("a needed column is kept");
        Some(Expr::column(part.ty, position))
    })
}

impl Planner {
    pub fn lower(&self, mut plan: Plan, needed: &Ids, program: &mut Program) -> Lowered {
        let counted = std::mem::take(&mut plan.counted);
        let Lowered { flow, ids } = self.lower_node(plan, needed, program);
        Lowered { flow: flow.count_rows_as(&counted), ids }
    }

    fn lower_node(&self, plan: Plan, needed: &Ids, program: &mut Program) -> Lowered {
        let Plan { mut node, mut inputs, new_ids, .. } = plan;
        let below = node.needs(needed);
        let Some(input) = inputs.pop() else {
            let flow = match node {
                Node::Scan { rows, columns, keeps_order } => {
                    Flow::from_table(rows, &columns, keeps_order)
                }
                Node::Host { input, types, .. } => Flow::from_host(input, &types),
                _ => unreachable!("only a source has no input"),
            };
            return Lowered { flow, ids: new_ids };
        };
        if let (Node::Join(node), Some(build)) = (&node, inputs.pop()) {
            let mut joined = self.lower_join(node, [build, input], needed, &below, program);
            joined.ids.extend(new_ids);
            return joined;
        }

        let groups = match &node {
            Node::Aggregate(grouping) => {
                let rows = ROWS_MARGIN * input.estimate.rows;
                (DISTINCT_MARGIN * self.groups(grouping, f64::INFINITY)).min(rows)
            }
            _ => 0.0,
        };
        let Lowered { flow, mut ids } = self.lower(input, &below, program);
        node.exprs_mut().into_iter().for_each(|expr| *expr = placed(expr, &ids));
        let flow = match node {
            Node::Filter(predicate) => flow.filter(&predicate),
            Node::Compute(exprs) => {
                let columns = [flow.columns(), exprs].concat();
                flow.project(&columns)
            }
            Node::Repeat(numbers) => flow.repeat(&numbers),
            Node::TopK(top) => program.top_k(flow, &top),
            Node::Aggregate(grouping) => {
                ids.clear();
                program.aggregate(flow, &grouping, groups as usize)
            }
            Node::Scan { .. } | Node::Host { .. } | Node::Join(_) => {
                unreachable!("it has one input")
            }
        };
        ids.extend(new_ids);
        Lowered { flow, ids }
    }

    fn lower_join(
        &self,
        node: &JoinNode,
        [build, mut probe]: [Plan; 2],
        needed: &Ids,
        below: &Ids,
        program: &mut Program,
    ) -> Lowered {
        let JoinNode { join, bounds, choice, .. } = node;
        let keys = Vec::from_iter(node.keys());
        let mut runtime_filters = Vec::new();
        for &key in &choice.runtime_filters {
            let set = program
                .new_runtime_filter(join.build_keys[key].properties.range.expect("it has a set"));
            if choice.filters_probe {
                probe = self.filter_by_set(
                    probe,
                    keys[key].1,
                    &set,
                    self.set_share(keys[key], &build.estimate),
                );
            }
            runtime_filters.push((key, set));
        }
        let build = self.lower(build, below, program);
        let Some(method) = choice.method else {
            let key = placed(&join.build_keys[0], &build.ids);
            program.run_for_effects(build.flow.effect(&runtime_filters[0].1.add(key)));
            return self.lower(probe, below, program).with_alias(keys[0].0, &join.probe_keys[0]);
        };

        let filter_ids = join.filter.iter().flat_map(ids_in).collect::<Ids>();
        let is_payload = |id: &Id| needed.contains(id) || filter_ids.contains(id);
        let payload = Vec::from_iter(build.ids.iter().copied().filter(is_payload));
        let mut columns = Vec::from_iter(payload.iter().map(|&id| self.columns[id].expr.clone()));
        columns.extend_from_slice(&join.build_keys);
        let strategy = Strategy {
            method,
            is_unique: choice.is_unique,
            runtime_filters,
            is_probe_filtered: choice.filters_probe,
        };
        let build = program.build(build.select(&columns), join, &strategy);
        if let Some((keys, number)) = bounds {
            program.report_bounds(&build, keys, *number);
        }

        let probe = self.lower(probe, below, program);
        let pair = [&payload[..], &probe.ids].concat();
        let probe_keys = join.probe_keys.iter().map(|key| placed(key, &probe.ids)).collect();
        let filter = join.filter.as_ref().map(|filter| placed(filter, &pair));
        let ids = match join.kind {
            _ if join.lists_candidates => pair,
            JoinKind::Pairs { .. } => pair,
            JoinKind::BuildRows(_) | JoinKind::NotIn => payload,
            JoinKind::ProbeRows(_) => probe.ids,
        };
        Lowered {
            flow: program.join(build, probe.flow, &Join { probe_keys, filter, ..join.clone() }),
            ids,
        }
    }
}

impl Lowered {
    fn with_alias(self, id: Id, column: &Expr) -> Self {
        let mut columns = self.flow.columns();
        columns.push(placed(column, &self.ids));
        Self { flow: self.flow.project(&columns), ids: [self.ids, vec![id]].concat() }
    }
}
