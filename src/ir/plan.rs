//! The relational plan of a region. The planner makes its nodes, GPU operators hold them, and the
//! optimizer turns a tree of them into a program.

use super::aggregate::Grouping;
use super::expr::Expr;
use super::join::Join;
use super::scan::Scan;

#[derive(Clone, Debug)]
pub struct Plan {
    pub node: Node,
    pub inputs: Vec<Plan>,
    /// The numbers of the operators whose output rows are counted here, for `EXPLAIN ANALYZE`.
    pub counted: Vec<usize>,
}

impl Plan {
    pub fn new(node: Node, inputs: Vec<Self>) -> Self {
        Self { node, inputs, counted: Vec::new() }
    }
}

/// A relational operator, apart from its inputs. Its expressions name their columns by position.
#[derive(Clone, Debug)]
pub enum Node {
    Scan(Scan),
    Filter(Expr),
    Project(Vec<Expr>),
    /// Repeats each row once for each of these numbers, which becomes a last, 64-bit column.
    Repeat(Vec<u64>),
    /// Gives the keys, then the aggregates. Without keys it gives exactly one row.
    Aggregate(Grouping),
    TopK(TopK),
    /// Its inputs are the build side, then the probe side.
    Join(Join),
}

impl Node {
    /// All the expressions that read its inputs.
    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Scan(_) | Self::Repeat(_) => Vec::new(),
            Self::Filter(predicate) => vec![predicate],
            Self::Project(exprs) => exprs.iter_mut().collect(),
            Self::Aggregate(grouping) => grouping.exprs_mut().collect(),
            Self::TopK(top) => top.keys.iter_mut().map(|key| &mut key.value).collect(),
            Self::Join(Join { build_keys, probe_keys, filter, .. }) => {
                build_keys.iter_mut().chain(probe_keys).chain(filter).collect()
            }
        }
    }
}

/// Keeps the first `k` rows of a sort, in any order, and may keep more.
#[derive(Clone, Debug)]
pub struct TopK {
    pub keys: Vec<SortKey>,
    pub k: usize,
}

#[derive(Clone, Debug)]
pub struct SortKey {
    pub value: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}
