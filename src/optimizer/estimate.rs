//! What is known of each node's rows, and guesses at how many there are.

use std::sync::Arc;

use super::plan::{Id, JoinNode, Node, Plan, ids_in};
use super::rows::Planner;
use crate::column::ResidentColumn;
use crate::ir::{Expr, Function, Grouping, JoinKind, Keep, Op};

/// The share of rows that pass a test, where statistics do not say.
const COMPARISON_SHARE: f64 = 1.0 / 3.0;
const PATTERN_SHARE: f64 = 0.1;
const OTHER_SHARE: f64 = 0.5;
/// Stands for an input of unknown size. Nothing is reordered around one.
const UNKNOWN_ROWS: f64 = 1e7;
/// Host columns have no statistics. An equality on one is taken to keep one row in this many.
pub const HOST_DISTINCT: f64 = 10.0;
/// Groups for each input row, where the keys have no statistics.
const HOST_GROUP_SHARE: f64 = 0.25;
/// Each probe row tests a whole run, even one that the build side's filter drops.
const LONGEST_SEARCHED_RUN: usize = 256;

pub struct Column {
    pub expr: Expr,
    pub distinct: f64,
    pub resident: Option<Arc<ResidentColumn>>,
}

#[derive(Clone, Default)]
pub struct Estimate {
    pub rows: f64,
    /// The rows that it would have if its tables had no filters.
    pub unfiltered: f64,
    /// The rows of the source that its last pipeline reads.
    pub scanned: f64,
    /// Those of that source come first.
    pub ids: Vec<Id>,
    /// No two rows have equal values, none of them NULL, in all the columns of one of these.
    pub unique: Vec<Vec<Id>>,
    /// If it only filters a scan: the columns that the scan is sorted by.
    pub searchable: Vec<Id>,
    pub can_fail: bool,
    pub reads_host: bool,
    pub has_unknown_input: bool,
}

impl Estimate {
    pub fn is_unique_in(&self, ids: impl Iterator<Item = Id> + Clone) -> bool {
        self.unique.iter().any(|key| key.iter().all(|part| ids.clone().any(|id| id == *part)))
    }

    /// Whether its place in the order of joins may change.
    pub fn is_movable(&self) -> bool {
        !self.can_fail && !self.has_unknown_input
    }
}

impl Planner {
    pub(super) fn plan(&self, mut node: Node, inputs: Vec<Plan>, new_ids: Vec<Id>) -> Plan {
        let can_fail = node.exprs_mut().iter().any(|expr| expr.properties.can_fail);
        let input = || inputs[0].estimate.clone();
        let mut estimate = match &node {
            Node::Scan { rows, columns, .. } => {
                let (rows, with) = (*rows, new_ids.iter().copied().zip(columns));
                let unique = with.clone().filter(|(_, column)| column.statistics.is_unique);
                let sorted = with.filter(|(_, column)| {
                    column.statistics.longest_run.is_some_and(|run| run <= LONGEST_SEARCHED_RUN)
                        && column.rows == rows
                });
                Estimate {
                    rows: rows as f64,
                    unfiltered: rows as f64,
                    scanned: rows as f64,
                    unique: unique.map(|(id, _)| vec![id]).collect(),
                    searchable: sorted.map(|(id, _)| id).collect(),
                    ..Estimate::default()
                }
            }
            Node::Host { rows: known, .. } => {
                let rows = known.map_or(UNKNOWN_ROWS, |rows| rows as f64);
                Estimate {
                    rows,
                    unfiltered: rows,
                    scanned: rows,
                    reads_host: true,
                    has_unknown_input: known.is_none(),
                    ..Estimate::default()
                }
            }
            Node::Filter(predicate) => {
                Estimate { rows: input().rows * self.share(predicate), ..input() }
            }
            Node::Compute(_) => Estimate { searchable: Vec::new(), ..input() },
            Node::TopK(top) => {
                Estimate { rows: input().rows.min(top.k as f64), searchable: Vec::new(), ..input() }
            }
            Node::Repeat(numbers) => {
                let rows = input().rows * numbers.len() as f64;
                Estimate { rows, unique: Vec::new(), searchable: Vec::new(), ..input() }
            }
            Node::Aggregate(grouping) => {
                let keys = &new_ids[..grouping.keys.len()];
                let rows = match input().reads_host && !keys.is_empty() {
                    true => HOST_GROUP_SHARE * input().rows,
                    false => self.groups(grouping, input().rows),
                };
                Estimate {
                    rows,
                    unfiltered: rows,
                    scanned: rows,
                    ids: Vec::new(),
                    unique: vec![keys.into()],
                    searchable: Vec::new(),
                    ..input()
                }
            }
            Node::Join(node) => self.joined(node, &inputs[0].estimate, &inputs[1].estimate),
        };
        estimate.ids.extend(&new_ids);
        if can_fail {
            (estimate.can_fail, estimate.searchable) = (true, Vec::new());
        }
        Plan { node, inputs, new_ids, estimate, counted: Vec::new() }
    }

    pub(super) fn filtered(&self, plan: Plan, predicate: Expr) -> Plan {
        self.plan(Node::Filter(predicate), vec![plan], Vec::new())
    }

    pub(super) fn joined(&self, node: &JoinNode, build: &Estimate, probe: &Estimate) -> Estimate {
        let pairs = self.pairs(node, build, probe);
        let kept = |side: &Estimate, keep| {
            let share = 1.0 - (-pairs / side.rows.max(1.0)).exp();
            side.rows
                * match keep {
                    Keep::Matched => share,
                    Keep::Unmatched => (1.0 - share).max(PATTERN_SHARE),
                    Keep::Marked => 1.0,
                }
        };
        let (build_keys, probe_keys) = (node.keys().map(|key| key.0), node.keys().map(|key| key.1));
        let mut estimate = match node.join.kind {
            JoinKind::BuildRows(keep) if !node.join.lists_candidates => {
                Estimate { rows: kept(build, keep), ..build.clone() }
            }
            JoinKind::NotIn if !node.join.lists_candidates => build.clone(),
            JoinKind::ProbeRows(keep) if !node.join.lists_candidates => {
                Estimate { rows: kept(probe, keep), ..probe.clone() }
            }
            kind => {
                let survives = |other: &Estimate, keys: Vec<Id>| {
                    node.is_free() && other.is_unique_in(keys.into_iter())
                };
                let sides = [
                    (probe, survives(build, build_keys.clone().collect())),
                    (build, survives(probe, probe_keys.collect())),
                ];
                let least = |side: &Estimate, is_kept: bool| if is_kept { side.rows } else { 0.0 };
                // A join that is only a filter leaves of its build side only the key.
                let build_ids = if node.choice.method.is_some() {
                    build.ids.clone()
                } else {
                    build_keys.collect()
                };
                Estimate {
                    rows: pairs
                        .max(least(build, kind.needs_build_rows()))
                        .max(least(probe, kind.needs_every_probe_row())),
                    unfiltered: build.unfiltered.max(probe.unfiltered),
                    ids: [&probe.ids[..], &build_ids].concat(),
                    unique: sides
                        .iter()
                        .filter(|side| side.1)
                        .flat_map(|side| side.0.unique.clone())
                        // An empty key means a single row, to which an outer join may add others.
                        .filter(|key| node.is_inner() || !key.is_empty())
                        .collect(),
                    ..probe.clone()
                }
            }
        };
        if node.choice.method.is_some() {
            estimate.searchable.clear();
        }
        Estimate {
            can_fail: build.can_fail || probe.can_fail,
            reads_host: build.reads_host || probe.reads_host,
            has_unknown_input: build.has_unknown_input || probe.has_unknown_input,
            ..estimate
        }
    }

    pub(super) fn pairs(&self, node: &JoinNode, build: &Estimate, probe: &Estimate) -> f64 {
        let key_values = match build.reads_host || probe.reads_host {
            // Without statistics, the keys are taken to be unique in the smaller table.
            true => build.unfiltered.min(probe.unfiltered).max(1.0),
            false => self.key_values(node),
        };
        let share = node.join.filter.as_ref().map_or(1.0, |filter| self.share(filter));
        build.rows * probe.rows / key_values * share
    }

    /// Several keys are seldom independent: together they have no more values than the smaller of
    /// their tables has rows.
    fn key_values(&self, node: &JoinNode) -> f64 {
        let domains = node.keys().map(|keys| self.domain(keys));
        let table_rows = |id: Id| {
            self.columns[id]
                .resident
                .as_ref()
                .map_or(self.columns[id].distinct, |column| column.rows as f64)
        };
        let tables = node.keys().map(|(build, probe)| table_rows(build).min(table_rows(probe)));
        let bound = domains.clone().chain(tables).fold(1.0, f64::max);
        domains.product::<f64>().min(bound)
    }

    /// How many values two columns that are joined have between them.
    pub(super) fn domain(&self, (a, b): (Id, Id)) -> f64 {
        self.columns[a].distinct.max(self.columns[b].distinct)
    }

    pub(super) fn groups(&self, grouping: &Grouping, rows: f64) -> f64 {
        grouping.keys.iter().map(|key| self.distinct(key)).product::<f64>().min(rows.max(1.0))
    }

    pub(super) fn distinct(&self, expr: &Expr) -> f64 {
        let combinations: f64 =
            ids_in(expr).into_iter().map(|id| self.columns[id].distinct).product();
        expr.properties
            .range
            .map_or(combinations, |range| combinations.min(range.spread() as f64 + 1.0))
    }

    /// Of the rows that pass.
    pub(super) fn share(&self, test: &Expr) -> f64 {
        let each = || test.args.iter().map(|arg| self.share(arg));
        let one_value = || {
            let distinct = test.args.iter().map(|arg| self.distinct(arg)).fold(1.0, f64::max);
            // A function of a column may have far fewer values than the column.
            let is_plain = test.args.iter().all(|arg| arg.args.is_empty());
            if is_plain { distinct.recip() } else { distinct.recip().max(PATTERN_SHARE / 2.0) }
        };
        match &test.op {
            Op::And => each().product(),
            Op::Or => each().sum::<f64>().min(1.0),
            Op::InList(list) => (list.len() as f64 * one_value()).min(1.0),
            Op::Call(Function::NOT) => (1.0 - self.share(&test.args[0])).max(PATTERN_SHARE),
            Op::Call(Function::EQUAL | Function::NOT_DISTINCT) => one_value(),
            Op::Call(Function::LESS) => COMPARISON_SHARE,
            Op::Call(Function::LIKE | Function::LIKE_PARTS | Function::IS_NULL) => PATTERN_SHARE,
            _ => OTHER_SHARE,
        }
    }
}
