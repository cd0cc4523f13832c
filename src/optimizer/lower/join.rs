//! Lowers a join's probe side, and the rows that come from its build side afterwards.

use super::aggregate::aggregate;
use super::build_side::BuildSide;
use super::pipelines::Pipelines;
use crate::column::Type;
use crate::functions::intrinsics::{
    FIRST_MATCH, NOT_DISTINCT, NOT_IN_IS_UNKNOWN, RECORD_PROBE, has_bit, set_bit,
};
use crate::ir::{
    EQUAL, Expr, Grouping, Join, JoinKind, Keep, KeyBounds, KeyFilter, MAX_LISTED_KEYS, Pipeline,
    PrimitiveAggregate, PublishBounds, PublishKeys, RowVariable, Sink, Stage, Step,
};
use crate::optimizer::builder::ProgramBuilder;

pub fn probe_side(
    mut input: Pipelines,
    build: &BuildSide,
    join: &Join,
    builder: &mut ProgramBuilder,
) -> Pipelines {
    let no_probe_row = Vec::from_iter(input.columns().iter().map(|column| Expr::null(column.ty)));
    input.0.iter_mut().for_each(|pipeline| probe(pipeline, build, join, builder));
    let Some(keep) = join.kind.build_rows() else { return input };

    // These pipelines scan the build side, once all probing is done.
    let mut rest = build.rows.clone();
    let columns = std::mem::take(&mut rest.columns);
    let added = if join.has_cpu_filter {
        let number = rest.order[0].clone();
        rest.order.push(number.clone());
        vec![number, Expr::null(Type::U64)]
    } else {
        let marks = build.marks.as_ref().expect("a join that needs its build rows marks them");
        rest.order.clear();
        Vec::from_iter(filter_or_mark(&mut rest, keep, has_bit(marks, RowVariable::SOURCE.row())))
    };
    if join.kind == JoinKind::NotIn {
        let operands = [build.hash_table(), build.keys[0].clone()];
        let is_unknown = Expr::call(&NOT_IN_IS_UNKNOWN, Type::Bool, operands);
        rest.steps.push(Step::Filter(is_unknown.not()));
    }
    rest.columns = join.layout().arrange(columns, no_probe_row, added);
    if join.layout().has_probe {
        input.0.push(rest);
        return input;
    }
    builder.add_stage(input.into_effects());
    rest.into()
}

/// `build` has a hash table, so each row of its source is a build row.
pub fn report_bounds(build: &BuildSide, bounds: &KeyBounds, builder: &mut ProgramBuilder) {
    let columns = bounds.keys.iter().map(|&key| build.keys[key].clone()).collect();
    let keys = Pipelines::from(Pipeline { columns, order: Vec::new(), ..build.rows.clone() });
    let extremes = |key: Expr| [PrimitiveAggregate::Min(key.clone()), PrimitiveAggregate::Max(key)];
    let aggregates = keys.columns().into_iter().flat_map(extremes).collect();
    let twice = Vec::from_iter(keys.columns().into_iter().flat_map(|key| [key.clone(), key]));
    let is_listed = RowVariable::SOURCE.row().less_than(Expr::count(MAX_LISTED_KEYS + 1));
    let listed = keys.clone().filter(&is_listed).project(&twice);
    let mut rows = aggregate(keys, &Grouping { aggregates, ..Grouping::default() }, 1, builder);
    rows.0.extend(listed.0);
    let rows = builder.add_stage(rows.into_stage(Sink::Materialize));
    let publish = PublishBounds { bounds: rows, filter: bounds.filter };
    builder.add(Stage::PublishBounds(publish));
}

pub fn report_keys(build: &BuildSide, filter: &KeyFilter, builder: &mut ProgramBuilder) {
    let columns = vec![build.keys[filter.key].clone().converted(Type::I64)];
    let keys = Pipelines::from(Pipeline { columns, order: Vec::new(), ..build.rows.clone() });
    let (build, keys) = (build.stage(), keys.into_stage(Sink::Materialize));
    builder.add(Stage::PublishKeys(PublishKeys { build, keys, filter: filter.clone() }));
}

fn probe(pipeline: &mut Pipeline, build: &BuildSide, join: &Join, builder: &mut ProgramBuilder) {
    if !join.keeps_order && !join.has_cpu_filter {
        pipeline.order.clear();
    }
    let keys = join.probe_keys.iter().map(|key| pipeline.compute(key.bind(&pipeline.columns)));
    let keys: Vec<_> = keys.collect();
    if join.kind == JoinKind::NotIn {
        let note = Expr::call(&RECORD_PROBE, Type::Bool, [build.hash_table(), keys[0].clone()]);
        pipeline.steps.push(Step::Effect(note));
    }
    let variable = builder.new_variable();
    let (candidates, matched_keys) = build.candidates(join, &keys, builder);
    let build_columns = |row: &Expr| Vec::from_iter(build.rows.columns.iter().map(|c| c.at(row)));

    // No candidate has a NULL key unless NULLs match, so the filter sees only true matches.
    let same = if join.nulls_match { &NOT_DISTINCT } else { &EQUAL };
    let candidate = variable.row();
    let same_keys =
        (0..).zip(build.keys.iter().zip(keys)).filter(|(at, _)| !matched_keys.contains(at));
    let same_keys =
        same_keys.map(|(_, (own, key))| Expr::call(same, Type::Bool, [own.at(&candidate), key]));
    let pair = || [build_columns(&candidate), pipeline.columns.clone()].concat();
    let filter = join.filter.as_ref().map(|filter| filter.bind(&pair()));
    let conditions = build.conditions.iter().map(|condition| condition.at(&candidate));
    let tests = conditions.chain(same_keys).map(Expr::or_false).chain(filter);
    let accepts = variable.lambda(Expr::all(&Vec::from_iter(tests)));

    let (layout, outer) = (join.layout(), join.kind.needs_every_probe_row());
    let only_existence = join.kind.probe_rows().filter(|_| !layout.has_build);
    let row = if only_existence.is_some() || build.max_matches == 1 {
        let row = pipeline.compute(Expr::call(&FIRST_MATCH, Type::U32, [candidates, accepts]));
        if let Some(keep) = only_existence {
            let mark = filter_or_mark(pipeline, keep, row.is_not_null());
            return pipeline.columns.extend(mark);
        }
        pipeline.steps.extend((!outer).then(|| Step::Filter(row.is_not_null())));
        row
    } else {
        pipeline.steps.push(Step::Probe { row: variable, candidates, accepts, outer });
        pipeline.max_rows = pipeline.max_rows.saturating_mul(build.max_matches.max(1));
        candidate
    };
    let row = Expr::known(row.ty, row.op, build.row_range(), outer);

    if !pipeline.order.is_empty() {
        pipeline.order.extend(build.rows.order.iter().map(|number| number.at(&row)));
    }
    let numbers = pipeline.order.iter().rev().filter(|_| join.has_cpu_filter).cloned();
    pipeline.columns = layout.arrange(build_columns(&row), pipeline.columns.clone(), numbers);
    let mark = |marks| Step::Effect(set_bit(marks, row.clone()));
    pipeline.steps.extend(build.marks.iter().map(mark));
}

/// Drops the rows that a semi or anti join does not keep, or returns a mark join's mark.
fn filter_or_mark(pipeline: &mut Pipeline, keep: Keep, matched: Expr) -> Option<Expr> {
    match keep {
        Keep::Matched => pipeline.steps.push(Step::Filter(matched)),
        Keep::Unmatched => pipeline.steps.push(Step::Filter(matched.not())),
        Keep::Marked => return Some(pipeline.compute(matched)),
    }
    None
}
