//! Prepares a join's build side, in the way that its strategy asks for.

use std::sync::Arc;

use super::flow::{Flow, source_row};
use super::keys::{Packing, RuntimeFilter, key_at, offset_within};
use crate::column::{Encoding, ResidentColumn, Type};
use crate::ir::{
    Expr, Function, Interval, Join, JoinKind, Op, Pipeline, Program, Sink, Source, StageId, Step,
    Variable, has_bit,
};

/// How probe rows find their candidates. The number is a position among the join's keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Hashed,
    /// Arrays with a place for each possible key, which is unique and has a key set. With no
    /// columns to hold, keys may repeat.
    Direct(usize),
    /// A search in the sorted resident column that the build side scans and filters.
    Sorted(usize),
}

#[derive(Debug)]
pub struct Strategy {
    pub method: Method,
    /// Whether no probe row can match two build rows.
    pub is_unique: bool,
    /// To be filled from the keys at these positions.
    pub runtime_filters: Vec<(usize, RuntimeFilter)>,
    /// Whether only probe rows whose keys are in those sets reach the join.
    pub is_probe_filtered: bool,
}

pub enum Index {
    Hashed { stage: StageId, packing: Option<Packing> },
    Direct { key: usize, set: RuntimeFilter },
    Sorted { key: usize, column: Arc<ResidentColumn> },
}

/// Its expressions are of the source's row, which stands for a build row.
pub struct BuildSide {
    /// Gives each build row, with its columns and its order.
    pub rows: Pipeline,
    pub index: Index,
    /// What a candidate must meet to be a build row at all.
    pub conditions: Vec<Expr>,
    /// One for each of the join's keys.
    pub keys: Vec<Expr>,
    /// A bit for each row, if the join needs to know which have matched.
    pub marks: Option<Expr>,
    /// For one probe row.
    pub most_matches: u64,
}

impl Program {
    /// The columns of `flow` are the build side's, then its keys. The stages from here to
    /// [`Self::join`] are the probe side's.
    pub fn build(&mut self, mut flow: Flow, join: &Join, strategy: &Strategy) -> BuildSide {
        let width = flow.columns().len() - join.build_keys.len();
        let (unfilled, keys) = (flow.clone(), flow.columns().split_off(width));
        for (key, set) in &strategy.runtime_filters {
            flow = flow.effect(&set.add(keys[*key].clone()));
        }
        let set_of =
            |key| strategy.runtime_filters.iter().find(|set| set.0 == key).map(|set| set.1.clone());
        // A row whose key is NULL has no place, so it could not be found again as unmatched.
        let mut build = if let Method::Direct(key) = strategy.method
            && !(join.kind.needs_build_rows() && keys[key].properties.nullable)
            && let Some(set) = set_of(key)
            && let Some(build) = self.direct(flow.clone(), width, key, set)
        {
            build
        } else if let Method::Sorted(key) = strategy.method
            && let Some(mut build) = sorted(unfilled, width, key)
        {
            if !strategy.runtime_filters.is_empty() {
                self.run_for_effects(flow);
            }
            // The key's set has then applied the filters.
            if build.most_matches == 1 && strategy.is_probe_filtered && set_of(key).is_some() {
                build.conditions.clear();
            }
            build
        } else {
            self.hashed(flow, width, join)
        };
        if strategy.is_unique {
            build.most_matches = 1;
        }
        let stage = if let Index::Hashed { stage, .. } = build.index { Some(stage) } else { None };
        build.marks = join.kind.needs_build_rows().then(|| match build.rows.source {
            Source::Table(rows) | Source::Rows(rows) => self.new_bitmap(rows),
            _ => Function::MARKS_OF.call(Type::U64, Vec::from_iter(stage.map(index_of))),
        });
        // NOT IN must learn whether its probe side has rows, even if none can match.
        let needs_probe = join.kind.needs_every_probe_row() || matches!(join.kind, JoinKind::NotIn);
        self.open_joins.push(stage.filter(|_| !needs_probe));
        build
    }

    fn hashed(&mut self, mut flow: Flow, width: usize, join: &Join) -> BuildSide {
        let is_seen_in_order = join.lists_candidates
            || join.keeps_order && matches!(join.kind, JoinKind::Pairs { .. });
        let key_count = join.build_keys.len();
        if is_seen_in_order {
            flow.expose_order();
        }
        let keys = flow.columns()[width..][..key_count].to_vec();
        let packing = Packing::of(&keys, false).filter(|_| !join.nulls_match);
        let indexed: Vec<_> = (flow.pipelines.iter_mut())
            .map(|pipeline| {
                let keys = &pipeline.columns[width..][..key_count];
                let indexed = indexed_key(packing.as_ref(), join, keys);
                pipeline.compute(indexed)
            })
            .collect();

        let (mut flow, restored) = flow.defer_payload();
        flow.pipelines
            .iter_mut()
            .zip(indexed)
            .for_each(|(pipeline, key)| pipeline.columns.push(key));
        let most_rows = flow.most_rows();
        let stage = self.store(flow, Sink::Build);
        let stored = self.read(stage);
        let mut columns: Vec<_> = restored.iter().map(|column| column.bind(&stored)).collect();
        let (order, keys) = (columns.split_off(width + key_count), columns.split_off(width));
        BuildSide {
            rows: Pipeline { order, ..Pipeline::new(Source::Stage(stage), most_rows, columns) },
            index: Index::Hashed { stage, packing },
            conditions: Vec::new(),
            keys,
            marks: None,
            most_matches: most_rows,
        }
    }

    /// `None` if there is no room for the arrays, or if one would point to strings that may go.
    fn direct(
        &mut self,
        flow: Flow,
        width: usize,
        key: usize,
        set: RuntimeFilter,
    ) -> Option<BuildSide> {
        let (places, row) = (set.len(), source_row(set.len()));
        let (mut flow, restored) = flow.defer_payload();
        let carried = flow.columns();
        let key_value = restored[width + key].bind(&carried);
        let is_key = |column: &Expr| column.bind(&carried) == key_value;
        let others = restored.iter().filter(|column| !is_key(column));
        let reads =
            |at| others.clone().any(|column| column.any(&mut |part| part.as_column() == Some(at)));
        let values = (0..).zip(&carried).filter(|&(at, _)| reads(at)).map(|(_, value)| value.ty);
        if values.clone().any(|ty| ty == Type::Text)
            || !self.claim(places * values.map(Type::bytes).sum::<usize>())
        {
            return None;
        }
        let place = set.offset(key_value.clone());
        let mut array_of = |value: Expr| {
            let array = self.new_scratch(places * value.ty.bytes(), None);
            let (ty, range) = (value.ty, value.properties.range);
            let put = Function::PUT.call(Type::Bool, [array.clone(), place.clone(), value]);
            flow = flow.clone().effect(&put);
            Function::GET.call(ty, [array, row.clone()]).within(range)
        };

        // The key follows from the place, so nothing is stored for it alone.
        let mut stored = vec![None; carried.len()];
        let mut read = |part: &Expr| {
            let value = &carried[part.as_column()?];
            let read =
                stored[part.as_column()?].get_or_insert_with(|| match value.properties.nullable {
                    true => {
                        array_of(value.clone()).only_if(array_of(value.clone().tested_for_value()))
                    }
                    false => array_of(value.clone()),
                });
            Some(read.clone())
        };
        let restore = |column: &Expr| match is_key(column) {
            true => key_at(column.ty, row.clone(), set.range),
            false => column.replace(&mut read),
        };
        let mut columns: Vec<_> = restored.iter().map(restore).collect();
        let (keys, most_rows) = (columns.split_off(width), flow.most_rows());
        self.run_for_effects(flow);

        let is_present = has_bit(&set.bitmap, row);
        let mut rows = Pipeline::new(Source::Rows(places), most_rows, columns);
        rows.steps.push(Step::Filter(is_present.clone()));
        let index = Index::Direct { key, set };
        let conditions = vec![is_present];
        Some(BuildSide { rows, index, conditions, keys, marks: None, most_matches: 1 })
    }

    /// The rows that may match these probe keys, and the positions of the keys that they are sure
    /// to match.
    pub fn candidates(
        &mut self,
        build: &BuildSide,
        join: &Join,
        keys: &[Expr],
    ) -> (Expr, Vec<usize>) {
        match &build.index {
            Index::Hashed { stage, packing } => {
                let operands = [index_of(*stage), indexed_key(packing.as_ref(), join, keys)];
                let matched =
                    if packing.is_some() { (0..keys.len()).collect() } else { Vec::new() };
                (Function::HASHED_ROWS.call(Type::U32, operands), matched)
            }
            Index::Direct { key, set } => (only(set.offset(keys[*key].clone())), vec![*key]),
            Index::Sorted { key, column } => {
                let range = build.keys[*key].properties.range.expect("a sorted column has a range");
                let offset = |ty, key: &Expr| offset_within(ty, key.clone(), range);
                if let Encoding::Sequence = column.encoding {
                    return (only(offset(Type::U32, &keys[*key])), vec![*key]);
                }
                let ty = if range.spread() <= u32::MAX.into() { Type::U32 } else { Type::U64 };
                let row = self.new_variable();
                let operands = [
                    offset(ty, &keys[*key]),
                    Expr::count(column.rows),
                    Expr::float(column.rows as f64 / (range.spread() as f64 + 1.0)),
                    row.lambda(offset(ty, &build.keys[*key].at(&row.row()))),
                ];
                let is_unique = column.statistics.is_unique;
                let search = if is_unique { Function::SORTED_ROW } else { Function::SORTED_ROWS };
                (search.call(Type::U32, operands), vec![*key])
            }
        }
    }
}

impl BuildSide {
    pub fn row_range(&self) -> Option<Interval> {
        match self.rows.source {
            Source::Table(rows) | Source::Rows(rows) => Some(Interval::below(rows)),
            _ => Interval::of_type(Type::U32),
        }
    }
}

fn only(row: Expr) -> Expr {
    Function::ONLY_ROW.call(Type::U32, [row])
}

pub fn index_of(stage: StageId) -> Expr {
    Expr::leaf(Type::U64, Op::Join(stage))
}

/// What a hashed index holds for these keys. It is NULL if they can match nothing.
fn indexed_key(packing: Option<&Packing>, join: &Join, keys: &[Expr]) -> Expr {
    match packing {
        Some(packing) if packing.greatest <= u32::MAX.into() => {
            packing.pack_if_within(keys).converted(Type::U32)
        }
        Some(packing) => packing.pack_if_within(keys),
        None if join.nulls_match => Function::HASH_WITH_NULLS.call(Type::U32, keys),
        None => Function::HASH.call(Type::U32, keys),
    }
}

/// The sorted column that `key` reads, if `pipeline` scans all of it.
pub fn sorted_column<'a>(pipeline: &Pipeline, key: &'a Expr) -> Option<&'a Arc<ResidentColumn>> {
    let Op::Fetch(column) = &key.op else { return None };
    let is_scanned = key.args[0].op == Op::Row(Variable::SOURCE)
        && pipeline.source == Source::Table(column.rows);
    let has_offsets = key.properties.range?.spread() <= u64::MAX.into();
    (is_scanned && has_offsets && column.rows > 0 && column.statistics.longest_run.is_some())
        .then_some(column)
}

/// `None` unless the flow only filters a scan that is sorted by the key.
fn sorted(mut flow: Flow, width: usize, key: usize) -> Option<BuildSide> {
    let mut rows = flow.pipelines.pop().filter(|_| flow.pipelines.is_empty())?;
    let condition = |step: &Step| match step {
        Step::Filter(test) if test.is_of_source_row() && !test.properties.can_fail => {
            Some(test.clone())
        }
        _ => None,
    };
    let conditions = rows.steps.iter().map(condition).collect::<Option<_>>()?;
    let keys = rows.columns.split_off(width);
    let column = Arc::clone(sorted_column(&rows, &keys[key])?);
    rows.order.clear();
    rows.counters.clear();
    let most_matches = column.statistics.longest_run? as u64;
    Some(BuildSide {
        rows,
        index: Index::Sorted { key, column },
        conditions,
        keys,
        marks: None,
        most_matches,
    })
}
