//! Lowers a hash join to a build stage and probe steps.

use std::ops::Range;

use super::expr::{Op, Row, intern};
use super::program::{Pipeline, Program, Sink, Source, StageId, Step};
use super::{Expr, Flow, Function, Grouping, Measure};
use crate::column::Type;

#[derive(Debug)]
pub struct Join {
    pub kind: JoinKind,
    pub build_keys: Vec<Expr>,
    pub probe_keys: Vec<Expr>,
    pub nulls_match: bool,
    /// Rows come in probe order, and one probe row's in build order. Only for a kind whose rows all
    /// come from probe rows.
    pub keeps_order: bool,
    /// Over the build columns, then the probe columns.
    pub filter: Option<Expr>,
    /// The host applies the filter. See [`Program::candidates`].
    pub lists_candidates: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum JoinKind {
    /// Build columns, then probe columns, for each match and for the unmatched rows asked for.
    Pairs {
        unmatched_build: bool,
        unmatched_probe: bool,
    },
    BuildRows(Keep),
    ProbeRows(Keep),
    /// The build rows for which `key NOT IN (the probe keys)` is true.
    NotIn,
}

#[derive(Clone, Copy, Debug)]
pub enum Keep {
    Matched,
    Unmatched,
    /// Every row, with one more column that says whether it matched.
    Marked,
}

impl JoinKind {
    /// Whether some results come from what is known of a build row once all probing is done.
    fn needs_build_rows(self) -> bool {
        matches!(self, Self::Pairs { unmatched_build: true, .. } | Self::BuildRows(_) | Self::NotIn)
    }

    /// Whether a probe row with no match can give a result.
    fn needs_every_probe_row(self) -> bool {
        use Keep::{Marked, Unmatched};
        matches!(
            self,
            Self::Pairs { unmatched_probe: true, .. } | Self::ProbeRows(Unmatched | Marked)
        )
    }
}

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

/// A stored build side: its own columns, any row numbers, any computed keys, and the hash.
pub struct BuildSide {
    stage: StageId,
    width: usize,
    order_columns: Range<usize>,
    key_columns: Vec<usize>,
}

impl Join {
    fn hash(&self, keys: Vec<Expr>) -> Expr {
        if self.nulls_match { Function::HASH_WITH_NULLS } else { Function::HASH }
            .call(Type::U32, keys)
    }
}

impl Program {
    pub fn join(&mut self, build: BuildSide, mut probe: Flow, join: &Join) -> Flow {
        if join.lists_candidates {
            return self.candidates(&build, probe, join);
        }
        let missing_probe_row: Vec<_> = probe.columns().iter().map(|c| Expr::null(c.ty)).collect();
        for pipeline in &mut probe.pipelines {
            self.probe(pipeline, &build, join);
        }
        match join.kind {
            JoinKind::ProbeRows(_) | JoinKind::Pairs { unmatched_build: false, .. } => probe,
            JoinKind::Pairs { .. } => {
                let mut unmatched = self.build_rows(&build, Keep::Unmatched);
                unmatched.columns.extend(missing_probe_row);
                probe.pipelines.push(unmatched);
                probe
            }
            JoinKind::BuildRows(keep) => {
                self.store(probe.project(&[]), Sink::Discard);
                self.build_rows(&build, keep).into()
            }
            JoinKind::NotIn => {
                self.store(probe.project(&[]), Sink::Discard);
                self.known_not_in(self.build_rows(&build, Keep::Unmatched).into(), &build)
            }
        }
    }

    /// Drops the build rows for which NULLs leave NOT IN unknown.
    fn known_not_in(&self, build_rows: Flow, build: &BuildSide) -> Flow {
        let hash = Vec::from_iter(self.read(build.stage, Row::Source).pop());
        build_rows.filter(&Expr::new(Type::Bool, Op::NotInIsUnknown(build.stage), hash).inverted())
    }

    /// What the host needs to apply a filter itself: build columns, probe columns, and a number for
    /// the row on each side, which is NULL if there is none. Both sides come straight from the host.
    ///
    /// First come the pairs with equal keys, in probe order, and if the join needs them the probe
    /// rows with no such pair. Then, if it needs them, come all the build rows.
    fn candidates(&self, build: &BuildSide, mut probe: Flow, join: &Join) -> Flow {
        let mut build_rows = self.read(build.stage, Row::Source)[..build.width].to_vec();
        build_rows.extend(probe.columns().iter().map(|column| Expr::null(column.ty)));
        for pipeline in &mut probe.pipelines {
            self.probe(pipeline, build, join);
            pipeline.columns.extend(pipeline.order.iter().rev().cloned());
        }
        if join.kind.needs_build_rows() {
            let number = self.read(build.stage, Row::Source).swap_remove(build.order_columns.start);
            build_rows.extend([number.clone(), Expr::null(Type::U64)]);
            let order = vec![number; 2];
            let mut rest = Flow::from(Pipeline {
                order,
                ..Pipeline::new(Source::Stage(build.stage), build_rows)
            });
            if let JoinKind::NotIn = join.kind {
                rest = self.known_not_in(rest, build);
            }
            probe.pipelines.extend(rest.pipelines);
        }
        probe
    }

    /// Has the host told the least and greatest value of each of these keys, under this number.
    pub fn report_bounds(&mut self, build: &BuildSide, keys: &[usize], number: usize) {
        let stored = self.read(build.stage, Row::Source);
        let columns: Vec<_> =
            keys.iter().map(|&key| stored[build.key_columns[key]].clone()).collect();
        let flow = Flow::from(Pipeline::new(Source::Stage(build.stage), columns));
        let extremes = |key: Expr| [Measure::Min(key.clone()), Measure::Max(key)];
        let measures = flow.columns().into_iter().flat_map(extremes).collect();
        let bounds = self.aggregate(flow, &Grouping { measures, ..Grouping::default() });
        self.store(bounds, Sink::Bounds(number));
    }

    pub fn build(&mut self, mut flow: Flow, join: &Join) -> BuildSide {
        let width = flow.columns().len();
        let is_seen_in_order = join.lists_candidates
            || join.keeps_order && matches!(join.kind, JoinKind::Pairs { .. });
        let order_columns = width..width + if is_seen_in_order { flow.expose_order() } else { 0 };
        let mut columns = flow.columns();
        let key_columns: Vec<_> =
            join.build_keys.iter().map(|key| intern(&mut columns, key.clone())).collect();
        let flow = flow.project(&columns);
        let mut columns = flow.columns();
        columns.push(join.hash(key_columns.iter().map(|&key| columns[key].clone()).collect()));
        let stage = self.store(flow.project(&columns), Sink::Build);
        BuildSide { stage, width, order_columns, key_columns }
    }

    fn probe(&self, pipeline: &mut Pipeline, build: &BuildSide, join: &Join) {
        if !join.keeps_order && !join.lists_candidates {
            pipeline.order.clear();
        }
        let keys = pipeline.compute_all(&join.probe_keys);
        let hash = pipeline.compute(join.hash(keys.clone()));
        let pair = |row| [&self.read(build.stage, row)[..build.width], &pipeline.columns].concat();

        let stored = self.read(build.stage, Row::Match);
        let same = if join.nulls_match { Function::NOT_DISTINCT } else { Function::EQUAL };
        let same_keys = (build.key_columns.iter().zip(keys))
            .map(|(&column, key)| same.call(Type::Bool, [stored[column].clone(), key]));
        let filter = join.filter.as_ref().map(|filter| filter.bind(&pair(Row::Match)));
        // NULL keys have no hash, so the comparisons are never NULL, and the filter sees only matches.
        let condition = same_keys.chain(filter).reduce(Expr::and).expect("a join has a key");

        let (outer, marks) = match join.kind {
            kind if join.lists_candidates => (kind.needs_every_probe_row(), false),
            JoinKind::ProbeRows(keep) => {
                let matched = Expr::new(Type::Bool, Op::HasMatch(build.stage), [hash, condition]);
                return keep.apply(pipeline, matched);
            }
            JoinKind::Pairs { unmatched_build, unmatched_probe } => {
                (unmatched_probe, unmatched_build)
            }
            JoinKind::BuildRows(_) | JoinKind::NotIn => (false, true),
        };
        let row = if outer { Row::OptionalMatch } else { Row::Match };
        pipeline.columns = pair(row);
        if !pipeline.order.is_empty() {
            pipeline
                .order
                .extend_from_slice(&self.read(build.stage, row)[build.order_columns.clone()]);
        }
        if let JoinKind::NotIn = join.kind {
            pipeline.steps.push(Step::NoteProbe { build: build.stage, hash: hash.clone() });
        }
        pipeline.steps.push(Step::Probe { build: build.stage, hash, condition, outer, marks });
    }

    /// Scans the build side, once all probing is done.
    fn build_rows(&self, build: &BuildSide, keep: Keep) -> Pipeline {
        let columns = self.read(build.stage, Row::Source)[..build.width].to_vec();
        let mut pipeline = Pipeline::new(Source::Stage(build.stage), columns);
        keep.apply(&mut pipeline, Expr::leaf(Type::Bool, Op::WasMatched(build.stage)));
        pipeline
    }
}
