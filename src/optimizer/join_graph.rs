//! Finds the cheapest order for connected inner joins, by dynamic programming over the subsets of
//! their relations (DPsub). It considers bushy trees, but no cross products.

use std::iter;

use super::bound_plan::BoundPlan;
use super::columns::{Columns, Id, Ids, ids_in, key_ids};
use super::estimate::Estimate;
use super::join_method::{CostModel, JoinMethod, JoinStrategy, SCAN};
use crate::ir::{Expr, FilterId, Join, KeyBounds, Node};

/// The search takes time in 3 to this power. Beyond it, a subtree counts as one relation.
const MAX_RELATIONS: usize = 9;

/// A bit for each relation.
type Subset = usize;

/// A join on keys that nothing is known of could multiply rows in another place.
pub fn is_reorderable(plan: &BoundPlan, columns: &Columns) -> bool {
    plan.estimate.is_movable()
        && match &plan.node {
            Node::Join(join) => {
                let is_known =
                    !plan.estimate.lacks_statistics || columns.guessed_key_domain(join).is_some();
                join.is_inner() && join.may_move() && !join.is_nested_loop() && is_known
            }
            Node::Filter(_) => is_reorderable(&plan.inputs[0], columns),
            _ => false,
        }
}

/// What connects the relations. Each item comes with the relations whose columns it reads.
pub struct JoinGraph {
    classes: Vec<(Ids, Subset)>,
    predicates: Vec<(Expr, Ids, Subset)>,
    /// Each dynamic filter, with the build and probe column of each of its keys.
    dynamic_filters: Vec<(FilterId, Vec<(Id, Id)>)>,
    /// An operator's rows are counted where its relations meet.
    counted_operators: Vec<(usize, Subset)>,
}

struct Best {
    estimate: Estimate,
    /// Without the scan of its last pipeline's source.
    cost: f64,
    /// Of all its joins' perfect hash tables.
    bytes: usize,
    /// `None` for a single relation.
    split: Option<Split>,
}

struct Split {
    build: Subset,
    join: Join,
    strategy: JoinStrategy,
}

impl JoinGraph {
    /// Takes a reorderable plan apart, into the graph and its relations.
    pub fn extract(plan: BoundPlan, columns: &Columns) -> (Self, Vec<BoundPlan>) {
        let (mut relations, mut open) = (Vec::new(), vec![plan]);
        let (mut classes, mut predicates, mut counted_operators) =
            (Vec::new(), Vec::new(), Vec::new());
        let mut dynamic_filters = Vec::new();
        while let Some(plan) = open.pop() {
            if !is_reorderable(&plan, columns) || relations.len() + open.len() + 2 > MAX_RELATIONS {
                relations.push(plan);
                continue;
            }
            counted_operators.extend(
                plan.counted_operators.iter().map(|&operator| (operator, plan.reads.clone())),
            );
            let predicate = match plan.node {
                Node::Join(join) => {
                    let keys = Vec::from_iter(key_ids(&join));
                    keys.iter().for_each(|&keys| equate(&mut classes, keys));
                    dynamic_filters.extend(join.bounds.iter().map(|bounds| {
                        (bounds.filter, bounds.keys.iter().map(|&key| keys[key]).collect())
                    }));
                    join.filter
                }
                Node::Filter(predicate) => Some(predicate),
                _ => unreachable!("only joins and filters are reorderable"),
            };
            predicates.extend(predicate.into_iter().flat_map(Expr::conjuncts));
            open.extend(plan.inputs);
        }
        // Each join equates one pair from a class, so a relation's own members must be equal already.
        for relation in &relations {
            for class in &classes {
                let members = class.iter().filter(|id| relation.estimate.ids.contains(id));
                let members = members.map(|&id| columns[id].expr.clone());
                predicates.extend(members.clone().zip(members.skip(1)).map(|(a, b)| a.equals(b)));
            }
        }

        let owners = |ids: &Ids| -> Subset {
            let has_any =
                |&at: &usize| relations[at].estimate.ids.iter().any(|id| ids.contains(id));
            (0..relations.len()).filter(has_any).map(|at| 1 << at).sum()
        };
        // A predicate that reads no column goes to the first relation.
        let placed = |predicate: Expr| {
            let ids = ids_in(&predicate);
            let subset = owners(&ids).max(1);
            (predicate, ids, subset)
        };
        let graph = Self {
            classes: classes.iter().map(|class| (class.clone(), owners(class))).collect(),
            predicates: predicates.into_iter().map(placed).collect(),
            dynamic_filters,
            counted_operators: counted_operators
                .iter()
                .map(|(operator, ids)| (*operator, owners(ids)))
                .collect(),
        };
        (graph, relations)
    }

    /// The columns that each class and predicate reads, and their relations.
    pub fn readers(&self) -> impl Iterator<Item = (&Ids, Subset)> {
        let predicates = self.predicates.iter().map(|(_, ids, subset)| (ids, *subset));
        self.classes.iter().map(|(ids, subset)| (ids, *subset)).chain(predicates)
    }

    /// Joins the relations, which are in the order that [`Self::extract`] gave.
    pub fn best_plan(
        mut self,
        relations: Vec<BoundPlan>,
        needed: &Ids,
        model: &mut CostModel,
    ) -> BoundPlan {
        let all = (1 << relations.len()) - 1;
        let mut best = Vec::from_iter((0..=all).map(|_| None));
        let mut filtered = Vec::new();
        for (at, relation) in relations.into_iter().enumerate() {
            let own = self.predicates.iter().filter(|(.., subset)| *subset == 1 << at);
            let plan =
                own.fold(relation, |plan, (own, ..)| plan.filter(own.clone(), model.columns));
            let estimate = plan.estimate.clone();
            best[1 << at] = Some(Best { estimate, cost: 0.0, bytes: 0, split: None });
            filtered.push(Some(plan));
        }
        for subset in (1..=all).filter(|subset: &Subset| !subset.is_power_of_two()) {
            best[subset] = self.best_split(subset, &best, needed, *model);
        }
        self.build_tree(all, &mut best, &mut filtered, model)
    }

    /// `None` if no keys connect the subset.
    fn best_split(
        &self,
        subset: Subset,
        best: &[Option<Best>],
        needed: &Ids,
        model: CostModel,
    ) -> Option<Best> {
        let parts = iter::successors(Some(subset), |&part| (part > 0).then(|| (part - 1) & subset));
        let splits = parts.filter_map(|part| {
            let (build, probe) = (best[part].as_ref()?, best[subset - part].as_ref()?);
            if !build.estimate.may_be_build_side_of(&probe.estimate) {
                return None;
            }
            // A split that takes off a single relation always fits.
            let reserved = model.reserved + build.bytes + probe.bytes;
            let model = (reserved <= model.memory).then_some(CostModel { reserved, ..model })?;
            let sides = [(part, &build.estimate), (subset - part, &probe.estimate)];
            let join = self.join(sides, model.columns)?;
            let is_needed = |id| {
                needed.contains(&id)
                    || self.readers().any(|(ids, owners)| owners & !part != 0 && ids.contains(&id))
            };
            let strategy = model.choose(&join, &build.estimate, &probe.estimate, is_needed);
            let cost = build.cost + probe.cost + strategy.cost;
            Some((cost, build, probe, Split { build: part, join, strategy }))
        });
        let total = |(cost, _, probe, _): &(f64, _, &Best, _)| cost + SCAN * probe.estimate.scanned;
        let (cost, build, probe, split) = splits.min_by(|a, b| total(a).total_cmp(&total(b)))?;
        let estimate = match split.strategy.method {
            JoinMethod::Bitmap => Estimate::of_bitmap_join,
            _ => Estimate::of_join,
        }(&split.join, &build.estimate, &probe.estimate, model.columns);
        let bytes = build.bytes + probe.bytes + split.strategy.bytes;
        Some(Best { estimate, cost, bytes, split: Some(split) })
    }

    fn join(&self, sides: [(Subset, &Estimate); 2], columns: &Columns) -> Option<Join> {
        let [(build_set, build), (probe_set, probe)] = sides;
        let crosses = |subset: Subset| subset & build_set != 0 && subset & probe_set != 0;
        let key = |(class, _): &(Ids, Subset)| {
            let own = build.ids.iter().copied().filter(|id| class.contains(id));
            let own =
                own.max_by_key(|&id| (build.sorted.contains(&id), build.is_unique_in(&[id])))?;
            let other = *probe.ids.iter().find(|id| class.contains(id))?;
            Some((columns[own].expr.clone(), columns[other].expr.clone()))
        };
        let classes = self.classes.iter().filter(|(_, subset)| crosses(*subset));
        let keys = classes.clone().map(key);
        let (build_keys, probe_keys): (Vec<_>, Vec<_>) = keys.collect::<Option<_>>()?;
        let is_due = |subset: Subset| crosses(subset) && subset & !(build_set | probe_set) == 0;
        let due = self.predicates.iter().filter(|(.., subset)| is_due(*subset));
        let filter = due.map(|(predicate, ..)| predicate.clone()).reduce(Expr::and);
        // A dynamic filter goes to the join where its columns meet, if that has them on their sides.
        let position = |(own, other): &(Id, Id)| {
            let meet = build.ids.contains(own) && probe.ids.contains(other);
            classes.clone().position(|(class, _)| meet && class.contains(own))
        };
        let bounds = self.dynamic_filters.iter().filter_map(|&(filter, ref keys)| {
            Some(KeyBounds { keys: keys.iter().map(position).collect::<Option<_>>()?, filter })
        });
        let bounds = bounds.collect();
        let join =
            Join { build_keys, probe_keys, filter, bounds, may_reorder: true, ..Join::default() };
        (!join.build_keys.is_empty()).then_some(join)
    }

    fn build_tree(
        &mut self,
        subset: Subset,
        best: &mut [Option<Best>],
        relations: &mut [Option<BoundPlan>],
        model: &mut CostModel,
    ) -> BoundPlan {
        let mut plan = match best[subset].take().expect("the graph is connected").split {
            None => relations[subset.ilog2() as usize].take().expect("each relation is used once"),
            Some(Split { build, join, strategy }) => {
                let sides = [build, subset - build];
                let sides = sides.map(|side| self.build_tree(side, best, relations, model));
                model.reserved += strategy.bytes;
                BoundPlan::join(join, strategy, sides, Vec::new(), model.columns)
            }
        };
        let met = self.counted_operators.extract_if(.., |(_, owners)| *owners & !subset == 0);
        plan.counted_operators.extend(met.map(|(operator, _)| operator));
        plan
    }
}

fn equate(classes: &mut Vec<Ids>, (a, b): (Id, Id)) {
    let merged = classes.extract_if(.., |class| class.contains(&a) || class.contains(&b));
    let class = merged.flatten().chain([a, b]).collect();
    classes.push(class);
}
