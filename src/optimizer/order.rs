//! Finds the cheapest order for a block of inner joins, by trying every way to split each subset.

use super::cost::{Choice, SCAN};
use super::estimate::Estimate;
use super::plan::{Id, Ids, JoinNode, Node, Plan, ids_in};
use super::rows::Planner;
use crate::ir::{Expr, Join, JoinKind};

/// The search takes time in 3 to this power. Beyond it, a part of the block is ordered by itself.
const MOST_LEAVES: usize = 9;

/// A bit for each leaf.
type Subset = usize;

/// Whether it is an inner join, or a filter of one, that can move freely.
pub fn is_in_block(plan: &Plan) -> bool {
    plan.estimate.is_movable()
        && !plan.estimate.reads_host
        && match &plan.node {
            Node::Join(node) => node.is_inner() && node.may_move(),
            Node::Filter(_) => is_in_block(&plan.inputs[0]),
            _ => false,
        }
}

#[derive(Default)]
struct Block {
    leaves: Vec<Plan>,
    /// Columns that the joins make equal.
    classes: Vec<Ids>,
    predicates: Vec<Expr>,
    /// The operators whose rows are counted, each with the columns that it tests.
    counted: Vec<(usize, Ids)>,
}

impl Block {
    fn of(plan: Plan) -> Self {
        let (mut block, mut open) = (Self::default(), vec![plan]);
        while let Some(mut plan) = open.pop() {
            if !is_in_block(&plan) || block.leaves.len() + open.len() + 2 > MOST_LEAVES {
                block.leaves.push(plan);
                continue;
            }
            for operator in plan.counted {
                block.counted.push((operator, plan.node.needs(&Ids::new())));
            }
            let predicate = match plan.node {
                Node::Join(node) => {
                    node.keys().for_each(|keys| block.equate(keys));
                    node.join.filter
                }
                Node::Filter(predicate) => Some(predicate),
                _ => unreachable!("a block has only joins and filters"),
            };
            block.predicates.extend(predicate.into_iter().flat_map(Expr::conjuncts));
            open.extend(plan.inputs);
        }
        block
    }

    fn equate(&mut self, (a, b): (Id, Id)) {
        let merged = self.classes.extract_if(.., |class| class.contains(&a) || class.contains(&b));
        let class = merged.flatten().chain([a, b]).collect();
        self.classes.push(class);
    }

    fn leaves_with(&self, ids: &Ids) -> Subset {
        let has_any = |leaf: &Plan| leaf.estimate.ids.iter().any(|id| ids.contains(id));
        self.leaves
            .iter()
            .enumerate()
            .filter(|(_, leaf)| has_any(leaf))
            .map(|(at, _)| 1 << at)
            .sum()
    }
}

/// The best plan for a subset.
struct Best {
    estimate: Estimate,
    /// Without the scan of its last pipeline's source.
    cost: f64,
    /// The build side, and the join. `None` for a leaf.
    split: Option<(Subset, JoinNode)>,
}

struct Search<'a> {
    planner: &'a Planner,
    needed: &'a Ids,
    /// Each with the leaves that it spans.
    classes: Vec<(Ids, Subset)>,
    predicates: Vec<(Expr, Ids, Subset)>,
    /// An operator's rows are counted where these leaves meet.
    counted: Vec<(usize, Subset)>,
    best: Vec<Option<Best>>,
}

impl Planner {
    pub(super) fn order_block(&self, plan: Plan, needed: &Ids) -> Plan {
        let mut block = Block::of(plan);
        // Each join equates one pair from a class, so a leaf's own members must be equal already.
        for (leaf, class) in block
            .leaves
            .iter()
            .flat_map(|leaf| block.classes.iter().map(move |class| (leaf, class)))
        {
            let members: Vec<_> =
                class.iter().filter(|id| leaf.estimate.ids.contains(id)).collect();
            let equal = |pair: &[&Id]| {
                self.columns[*pair[0]].expr.clone().equals(self.columns[*pair[1]].expr.clone())
            };
            block.predicates.extend(members.windows(2).map(equal));
        }
        let spanned = |predicate: &Expr| {
            let ids = ids_in(predicate);
            (predicate.clone(), ids.clone(), block.leaves_with(&ids).max(1))
        };
        let predicates: Vec<_> = block.predicates.iter().map(spanned).collect();
        let classes: Vec<_> =
            block.classes.iter().map(|class| (class.clone(), block.leaves_with(class))).collect();

        let counted =
            block.counted.iter().map(|(operator, ids)| (*operator, block.leaves_with(ids)));
        let counted = counted.collect();

        let read = predicates.iter().map(|predicate| &predicate.1).chain(&block.classes);
        let below = read.chain([needed]).flatten().copied().collect();
        let mut search =
            Search { planner: self, needed, classes, predicates, counted, best: Vec::new() };
        search.best.resize_with(1 << block.leaves.len(), || None);
        let mut leaves = Vec::new();
        for (at, leaf) in block.leaves.into_iter().enumerate() {
            let own = search.predicates.iter().filter(|predicate| predicate.2 == 1 << at);
            let leaf = own
                .fold(self.optimize(leaf, &below), |leaf, own| self.filtered(leaf, own.0.clone()));
            search.best[1 << at] =
                Some(Best { estimate: leaf.estimate.clone(), cost: 0.0, split: None });
            leaves.push(Some(leaf));
        }
        for subset in (1..search.best.len()).filter(|subset| !subset.is_power_of_two()) {
            search.best[subset] = search.best_split(subset);
        }
        search.assemble(search.best.len() - 1, &mut leaves)
    }
}

impl Search<'_> {
    /// `None` if no keys connect the subset.
    fn best_split(&self, subset: Subset) -> Option<Best> {
        let parts =
            std::iter::successors(Some(subset), |&part| (part > 0).then(|| (part - 1) & subset));
        let splits = parts.filter_map(|part| {
            let (build, probe) = (self.best[part].as_ref()?, self.best[subset - part].as_ref()?);
            let mut node = self.join(part, subset - part, &build.estimate, &probe.estimate)?;
            node.choice = self
                .planner
                .choose(&node, &build.estimate, &probe.estimate, |id| self.is_needed(id, part));
            Some((build.cost + probe.cost + node.choice.cost, part, node, build, probe))
        });
        let total = |(cost, _, _, _, probe): &(f64, Subset, JoinNode, &Best, &Best)| {
            cost + SCAN * probe.estimate.scanned
        };
        let (cost, part, node, build, probe) =
            splits.min_by(|a, b| total(a).total_cmp(&total(b)))?;
        let estimate = self.planner.joined(&node, &build.estimate, &probe.estimate);
        Some(Best { estimate, cost, split: Some((part, node)) })
    }

    fn join(
        &self,
        build_set: Subset,
        probe_set: Subset,
        build: &Estimate,
        probe: &Estimate,
    ) -> Option<JoinNode> {
        let crosses = |leaves: Subset| leaves & build_set != 0 && leaves & probe_set != 0;
        let column = |id: Id| self.planner.columns[id].expr.clone();
        let key = |(class, _): &(Ids, Subset)| {
            let own = build.ids.iter().copied().filter(|id| class.contains(id));
            let own = own.max_by_key(|&id| {
                (build.searchable.contains(&id), build.is_unique_in([id].into_iter()))
            });
            Some((column(own?), column(*probe.ids.iter().find(|id| class.contains(id))?)))
        };
        let keys = self.classes.iter().filter(|class| crosses(class.1)).map(key);
        let (build_keys, probe_keys): (Vec<_>, Vec<_>) = keys.collect::<Option<_>>()?;
        let is_due = |leaves: Subset| crosses(leaves) && leaves & !(build_set | probe_set) == 0;
        let due = self.predicates.iter().filter(|predicate| is_due(predicate.2));
        let join = Join {
            kind: JoinKind::INNER,
            build_keys,
            probe_keys,
            filter: due.map(|predicate| predicate.0.clone()).reduce(Expr::and),
            nulls_match: false,
            keeps_order: false,
            lists_candidates: false,
        };
        (!join.build_keys.is_empty()).then(|| JoinNode {
            join,
            bounds: None,
            may_reorder: true,
            choice: Choice::default(),
        })
    }

    /// Whether anything outside the subset may read this column of it.
    fn is_needed(&self, id: Id, subset: Subset) -> bool {
        let predicates = self.predicates.iter().map(|(_, ids, leaves)| (ids, leaves));
        let mut readers = self.classes.iter().map(|(ids, leaves)| (ids, leaves)).chain(predicates);
        self.needed.contains(&id)
            || readers.any(|(ids, leaves)| leaves & !subset != 0 && ids.contains(&id))
    }

    fn assemble(&mut self, subset: Subset, leaves: &mut [Option<Plan>]) -> Plan {
        let best = self.best[subset].take().expect("the original joins connect the block");
        let mut plan = match best.split {
            None => leaves[subset.ilog2() as usize].take().expect("each leaf is used once"),
            Some((build, node)) => {
                let inputs = [build, subset - build].map(|part| self.assemble(part, leaves));
                self.planner.plan(Node::Join(node), inputs.into(), Vec::new())
            }
        };
        let met = self.counted.extract_if(.., |(_, leaves)| *leaves & !subset == 0);
        plan.counted.extend(met.map(|(operator, _)| operator));
        plan
    }
}
