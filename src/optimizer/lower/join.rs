//! Lowers a join's probe side.

use super::build_side::{BuildSide, Index, index_of};
use super::flow::Flow;
use crate::column::Type;
use crate::ir::{
    Expr, Function, Grouping, Join, JoinKind, Keep, Measure, Pipeline, Program, Sink, Step,
    ValueProperties, Variable, has_bit, set_bit,
};

impl Keep {
    fn apply(self, pipeline: &mut Pipeline, matched: Expr) {
        match self {
            Self::Matched => pipeline.steps.push(Step::Filter(matched)),
            Self::Unmatched => pipeline.steps.push(Step::Filter(matched.inverted())),
            Self::Marked => {
                let mark = pipeline.compute(matched);
                pipeline.columns.push(mark);
            }
        }
    }
}

impl Program {
    pub fn join(&mut self, build: BuildSide, mut probe: Flow, join: &Join) -> Flow {
        let needed = self.open_joins.pop().flatten();
        let missing_probe_row: Vec<_> = probe.columns().iter().map(|c| Expr::null(c.ty)).collect();
        for pipeline in &mut probe.pipelines {
            pipeline.needs.extend(needed);
            self.probe(pipeline, &build, join);
        }
        match join.kind {
            _ if join.lists_candidates => {
                self.list_candidates(build, probe, join, missing_probe_row)
            }
            JoinKind::ProbeRows(_) | JoinKind::Pairs { unmatched_build: false, .. } => probe,
            JoinKind::Pairs { .. } => {
                let mut unmatched = build.kept(Keep::Unmatched);
                unmatched.columns.extend(missing_probe_row);
                probe.pipelines.push(unmatched);
                probe
            }
            JoinKind::BuildRows(keep) => {
                self.run_for_effects(probe);
                build.kept(keep).into()
            }
            JoinKind::NotIn => {
                self.run_for_effects(probe);
                build.known_not_in(build.kept(Keep::Unmatched)).into()
            }
        }
    }

    /// What the host needs to apply a filter itself: build columns, probe columns, and a number for
    /// the row on each side, which is NULL if there is none. Both sides come straight from the host.
    ///
    /// First come the pairs with equal keys, in probe order, and if the join needs them the probe
    /// rows with no such pair. Then, if it needs them, come all the build rows.
    fn list_candidates(
        &self,
        build: BuildSide,
        mut pairs: Flow,
        join: &Join,
        missing_probe_row: Vec<Expr>,
    ) -> Flow {
        for pipeline in &mut pairs.pipelines {
            pipeline.columns.extend(pipeline.order.iter().rev().cloned());
        }
        if join.kind.needs_build_rows() {
            let (mut rest, number) = (build.rows.clone(), build.rows.order[0].clone());
            rest.columns.extend(missing_probe_row);
            rest.columns.extend([number.clone(), Expr::null(Type::U64)]);
            rest.order.push(number);
            pairs.pipelines.push(if join.kind == JoinKind::NotIn {
                build.known_not_in(rest)
            } else {
                rest
            });
        }
        pairs
    }

    /// Has the host told the least and greatest value of each of these keys, under this number.
    pub fn report_bounds(&mut self, build: &BuildSide, keys: &[usize], number: usize) {
        let columns = keys.iter().map(|&key| build.keys[key].clone()).collect();
        let flow = Flow::from(Pipeline { columns, order: Vec::new(), ..build.rows.clone() });
        let extremes = |key: Expr| [Measure::Min(key.clone()), Measure::Max(key)];
        let measures = flow.columns().into_iter().flat_map(extremes).collect();
        let bounds = self.aggregate(flow, &Grouping { measures, ..Grouping::default() }, 1);
        self.store(bounds, Sink::Bounds(number));
    }

    fn probe(&mut self, pipeline: &mut Pipeline, build: &BuildSide, join: &Join) {
        if !join.keeps_order && !join.lists_candidates {
            pipeline.order.clear();
        }
        let keys = pipeline.compute_all(&join.probe_keys);
        if join.kind == JoinKind::NotIn {
            let note = Function::NOTE_PROBE.call(Type::Bool, [build.notes(), keys[0].clone()]);
            pipeline.steps.push(Step::Effect(note));
        }
        let variable = self.new_variable();
        let (candidates, matched_keys) = self.candidates(build, join, &keys);
        let pair = |row: &Expr, probe: &[Expr]| -> Vec<_> {
            build.rows.columns.iter().map(|column| column.at(row)).chain(probe.to_vec()).collect()
        };

        // No candidate has a NULL key unless NULLs match, so the filter sees only true matches.
        let same = if join.nulls_match { Function::NOT_DISTINCT } else { Function::EQUAL };
        let candidate = variable.row();
        let same_keys =
            (0..).zip(build.keys.iter().zip(keys)).filter(|(at, _)| !matched_keys.contains(at));
        let same_keys =
            same_keys.map(|(_, (own, key))| same.call(Type::Bool, [own.at(&candidate), key]));
        let filter =
            join.filter.as_ref().map(|filter| filter.bind(&pair(&candidate, &pipeline.columns)));
        let conditions = build.conditions.iter().map(|condition| condition.at(&candidate));
        let tests = conditions.chain(same_keys).map(Expr::or_false).chain(filter);
        let accepts = variable.lambda(tests.reduce(Expr::and).unwrap_or(Expr::truth(true)));

        let outer = join.kind.needs_every_probe_row();
        let only_existence =
            if let (JoinKind::ProbeRows(keep), false) = (join.kind, join.lists_candidates) {
                Some(keep)
            } else {
                None
            };
        let row = if only_existence.is_some() || build.most_matches == 1 {
            let row =
                pipeline.compute(Function::FIRST_MATCH.call(Type::U32, [candidates, accepts]));
            if let Some(keep) = only_existence {
                return keep.apply(pipeline, row.tested_for_value());
            }
            pipeline.steps.extend((!outer).then(|| Step::Filter(row.clone().tested_for_value())));
            row
        } else {
            pipeline.steps.push(Step::Probe { row: variable, candidates, accepts, outer });
            pipeline.most_rows = pipeline.most_rows.saturating_mul(build.most_matches.max(1));
            candidate
        };
        let properties =
            ValueProperties { range: build.row_range(), nullable: outer, can_fail: false };
        let row = Expr::standing_for(row.ty, row.op, properties);

        pipeline.columns = pair(&row, &pipeline.columns);
        if !pipeline.order.is_empty() {
            pipeline.order.extend(build.rows.order.iter().map(|number| number.at(&row)));
        }
        pipeline
            .steps
            .extend(build.marks.iter().map(|marks| Step::Effect(set_bit(marks, row.clone()))));
    }
}

impl BuildSide {
    /// Scans the build side, once all probing is done.
    fn kept(&self, keep: Keep) -> Pipeline {
        let marks = self.marks.as_ref().expect("a join that needs its build rows marks them");
        let mut pipeline = Pipeline { order: Vec::new(), ..self.rows.clone() };
        keep.apply(&mut pipeline, has_bit(marks, Variable::SOURCE.row()));
        pipeline
    }

    /// Drops the build rows for which NULLs leave NOT IN unknown.
    fn known_not_in(&self, mut rows: Pipeline) -> Pipeline {
        let operands = [self.notes(), self.keys[0].clone()];
        rows.steps
            .push(Step::Filter(Function::NOT_IN_IS_UNKNOWN.call(Type::Bool, operands).inverted()));
        rows
    }

    fn notes(&self) -> Expr {
        let Index::Hashed { stage, .. } = self.index else { unreachable!("NOT IN is hashed") };
        index_of(stage)
    }
}
