//! The IR's nodes, with what the passes derive and decide about each.

use super::columns::{Columns, Id, Ids, ids_in};
use super::estimate::Estimate;
use super::join_method::{JoinMethod, JoinStrategy};
use crate::ir::{Expr, Join, Node};

/// A plan whose expressions name columns by id. A projection lists only the columns that it
/// computes, and passes on its input's. A join's keys are plain columns.
pub struct BoundPlan {
    pub node: Node,
    pub inputs: Vec<BoundPlan>,
    pub reads: Ids,
    /// The columns that the node makes.
    pub new_ids: Vec<Id>,
    pub estimate: Estimate,
    /// A join has one once the joins are ordered.
    pub strategy: Option<JoinStrategy>,
    pub counted_operators: Vec<usize>,
    pub shared: Option<Shared>,
}

/// Marks a subplan whose result is also that of the others in its class.
pub struct Shared {
    pub class: usize,
    /// Its columns, in the same order in all of them. Any may be needed.
    pub output: Vec<Id>,
}

impl BoundPlan {
    pub fn new(mut node: Node, inputs: Vec<Self>, new_ids: Vec<Id>, columns: &Columns) -> Self {
        let exprs = node.exprs_mut();
        let reads = exprs.iter().flat_map(|expr| ids_in(expr)).collect();
        let can_fail = exprs.iter().any(|expr| expr.properties.can_fail);
        let estimates = Vec::from_iter(inputs.iter().map(|input| &input.estimate));
        let mut estimate = Estimate::of(&node, &estimates, &new_ids, columns);
        if can_fail {
            (estimate.can_fail, estimate.sorted) = (true, Vec::new());
        }
        Self {
            node,
            inputs,
            reads,
            new_ids,
            estimate,
            strategy: None,
            counted_operators: Vec::new(),
            shared: None,
        }
    }

    pub fn join(
        join: Join,
        strategy: JoinStrategy,
        sides: [Self; 2],
        new_ids: Vec<Id>,
        columns: &Columns,
    ) -> Self {
        let [build, probe] = sides.each_ref().map(|side| &side.estimate);
        let as_filter = (strategy.method == JoinMethod::Bitmap)
            .then(|| Estimate::of_bitmap_join(&join, build, probe, columns));
        let plan = Self::new(Node::Join(join), sides.into(), new_ids, columns);
        Self { estimate: as_filter.unwrap_or(plan.estimate), strategy: Some(strategy), ..plan }
    }

    pub fn estimated_again(self, columns: &Columns) -> Self {
        Self {
            counted_operators: self.counted_operators,
            shared: self.shared,
            ..Self::new(self.node, self.inputs, self.new_ids, columns)
        }
    }

    pub fn filter(self, predicate: Expr, columns: &Columns) -> Self {
        Self::new(Node::Filter(predicate), vec![self], Vec::new(), columns)
    }

    pub fn needed_below(&self, needed: &Ids) -> Ids {
        match (&self.node, &self.shared) {
            (Node::Aggregate(_), _) => self.reads.clone(),
            (_, Some(shared)) => self.reads.iter().chain(&shared.output).copied().collect(),
            (_, None) => &self.reads | needed,
        }
    }
}

pub fn exactly<const N: usize, T>(inputs: Vec<T>) -> [T; N] {
    inputs.try_into().unwrap_or_else(|_| unreachable!("the node has {N} inputs"))
}
