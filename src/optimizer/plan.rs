//! A region as a tree. Each column has one number in the whole tree, so nodes can move.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::cost::Choice;
use super::estimate::Estimate;
use crate::column::{ResidentColumn, Type};
use crate::ir::{Expr, Grouping, Join, JoinKind, Keep, TopK};

pub type Id = usize;
pub type Ids = BTreeSet<Id>;

pub struct Plan {
    pub node: Node,
    /// A join's are its build side, then its probe side.
    pub inputs: Vec<Plan>,
    /// The columns that the node makes.
    pub new_ids: Vec<Id>,
    pub estimate: Estimate,
    /// The numbers of the operators whose rows are counted here.
    pub counted: Vec<usize>,
}

pub enum Node {
    Scan { rows: usize, columns: Vec<Arc<ResidentColumn>>, keeps_order: bool },
    Host { input: usize, types: Vec<Type>, rows: Option<usize> },
    Filter(Expr),
    Compute(Vec<Expr>),
    Repeat(Vec<u64>),
    Aggregate(Grouping),
    TopK(TopK),
    Join(JoinNode),
}

#[derive(Clone)]
pub struct JoinNode {
    /// Its keys are plain columns.
    pub join: Join,
    /// The keys whose bounds the host wants, and the number that it knows them by.
    pub bounds: Option<(Vec<usize>, usize)>,
    /// If not, it keeps its sides and its place among other joins.
    pub may_reorder: bool,
    pub choice: Choice,
}

impl Node {
    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Scan { .. } | Self::Host { .. } | Self::Repeat(_) => Vec::new(),
            Self::Filter(predicate) => vec![predicate],
            Self::Compute(exprs) => exprs.iter_mut().collect(),
            Self::Aggregate(grouping) => grouping.exprs_mut().collect(),
            Self::TopK(top) => top.keys.iter_mut().map(|key| &mut key.value).collect(),
            Self::Join(JoinNode { join, .. }) => join
                .build_keys
                .iter_mut()
                .chain(&mut join.probe_keys)
                .chain(&mut join.filter)
                .collect(),
        }
    }

    /// What its inputs must give, if `needed` is wanted of it.
    pub fn needs(&mut self, needed: &Ids) -> Ids {
        let passed_on = if let Self::Aggregate(_) = self { Ids::new() } else { needed.clone() };
        self.exprs_mut().into_iter().flat_map(|expr| ids_in(expr)).chain(passed_on).collect()
    }
}

impl JoinNode {
    /// For each key: the build side's column, and the probe side's.
    pub fn keys(&self) -> impl Iterator<Item = (Id, Id)> + Clone {
        let id = |key: &Expr| key.as_column().expect("a join's keys are plain columns");
        self.join.build_keys.iter().map(id).zip(self.join.probe_keys.iter().map(id))
    }

    /// Whether it is an ordinary equi-join, whose order and sides no one outside relies on.
    pub fn is_free(&self) -> bool {
        let Join { kind, nulls_match, keeps_order, lists_candidates, .. } = self.join;
        !(nulls_match || keeps_order || lists_candidates || kind == JoinKind::NotIn)
            && self.bounds.is_none()
    }

    pub fn may_move(&self) -> bool {
        self.is_free() && self.may_reorder
    }

    pub fn is_inner(&self) -> bool {
        self.join.kind == JoinKind::INNER
    }

    /// For a semi join, the input whose rows it keeps.
    pub fn semi_side(&self) -> Option<usize> {
        [JoinKind::BuildRows, JoinKind::ProbeRows]
            .iter()
            .position(|kind| kind(Keep::Matched) == self.join.kind)
    }

    /// The same join with its sides swapped.
    pub fn mirrored(&self) -> Self {
        let mut mirrored = self.clone();
        std::mem::swap(&mut mirrored.join.build_keys, &mut mirrored.join.probe_keys);
        mirrored.join.kind = match self.join.kind {
            JoinKind::Pairs { unmatched_build, unmatched_probe } => JoinKind::Pairs {
                unmatched_build: unmatched_probe,
                unmatched_probe: unmatched_build,
            },
            JoinKind::BuildRows(keep) => JoinKind::ProbeRows(keep),
            JoinKind::ProbeRows(keep) => JoinKind::BuildRows(keep),
            JoinKind::NotIn => unreachable!("NOT IN keeps its sides"),
        };
        mirrored
    }
}

pub fn ids_in(expr: &Expr) -> Ids {
    let mut ids = Ids::new();
    expr.any(&mut |part| {
        ids.extend(part.as_column());
        false
    });
    ids
}
