//! Common subplan elimination: a subplan that occurs several times runs once, if it ends in an
//! aggregate, a sort or a window. Those store their result anyway, so more readers cost no copy.

use super::bound_plan::BoundPlan;
use super::join_method::JoinMethod;
use crate::ir::{Node, Plan};

/// Gives equal subplans the same [`Plan::class`].
pub fn classify_subplans(plan: &mut Plan) {
    let mut stored = Vec::new();
    list_stored(plan, &mut stored);
    let mut classes = vec![None; stored.len()];
    for (at, plan) in stored.iter().enumerate() {
        let is_first = |first: usize| classes[first].is_none_or(|class| class == first);
        if let Some(first) = (0..at).find(|&it| is_first(it) && are_equal(stored[it], plan)) {
            (classes[first], classes[at]) = (Some(first), Some(first));
        }
    }
    set_classes(plan, &mut classes.into_iter());
}

fn is_stored(plan: &Plan) -> bool {
    matches!(plan.node, Node::Aggregate(_) | Node::Sort(_) | Node::Window(_))
}

fn list_stored<'p>(plan: &'p Plan, stored: &mut Vec<&'p Plan>) {
    stored.extend(is_stored(plan).then_some(plan));
    plan.inputs.iter().for_each(|input| list_stored(input, stored));
}

fn set_classes(plan: &mut Plan, classes: &mut impl Iterator<Item = Option<usize>>) {
    if is_stored(plan) {
        plan.class = classes.next().flatten();
    }
    plan.inputs.iter_mut().for_each(|input| set_classes(input, classes));
}

/// Expressions compare their literals' values. No kernel has a volatile function, and each input from
/// the host is a source of its own.
fn are_equal(a: &Plan, b: &Plan) -> bool {
    a.node == b.node
        && a.inputs.len() == b.inputs.len()
        && a.inputs.iter().zip(&b.inputs).all(|(a, b)| are_equal(a, b))
}

/// Cuts off the inputs of each subplan that can read an earlier one's result. Runtime filters must be
/// in place, since a subplan that gets one equals no other.
pub fn share_subplans(plan: &mut BoundPlan) {
    let mut sharing = Sharing::default();
    sharing.visit(plan);
    sharing.forget_unread(plan);
}

#[derive(Default)]
struct Sharing {
    results: Vec<StoredResult>,
    /// The hash joins whose probe side is being visited. It does not run if a build side is empty.
    open_joins: Vec<usize>,
    joins: usize,
}

struct StoredResult {
    class: usize,
    /// It is computed unless one of these skips it.
    open_joins: Vec<usize>,
    is_read_again: bool,
}

impl Sharing {
    /// In the order of lowering. Afterwards a class is a position among the results.
    fn visit(&mut self, plan: &mut BoundPlan) {
        if let Some(shared) = &mut plan.shared {
            let suffices = |result: &StoredResult| {
                result.class == shared.class && self.open_joins.starts_with(&result.open_joins)
            };
            if let Some(at) = self.results.iter().position(suffices) {
                (shared.class, self.results[at].is_read_again) = (at, true);
                return plan.inputs.clear();
            }
            // One that can fail must not run where DataFusion would skip it.
            let open_joins = if plan.estimate.can_fail { self.open_joins.clone() } else { vec![] };
            self.results.push(StoredResult {
                class: shared.class,
                open_joins,
                is_read_again: false,
            });
            shared.class = self.results.len() - 1;
        }
        match (&plan.strategy, &mut plan.inputs[..]) {
            (Some(strategy), [build, probe]) if strategy.method == JoinMethod::Hash => {
                self.visit(build);
                self.joins += 1;
                self.open_joins.push(self.joins);
                self.visit(probe);
                self.open_joins.pop();
            }
            (_, inputs) => inputs.iter_mut().for_each(|input| self.visit(input)),
        }
    }

    fn forget_unread(&self, plan: &mut BoundPlan) {
        plan.shared.take_if(|shared| !self.results[shared.class].is_read_again);
        plan.inputs.iter_mut().for_each(|input| self.forget_unread(input));
    }
}
