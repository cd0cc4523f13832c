//! A cached table's rows, less the zones in which the pipeline's first filters are sure to keep none.

use std::ops::Range;

use super::range::RangeSource;
use crate::column::{Type, ZoneMap};
use crate::ir::{EQUAL, Expr, Function, Interval, LESS, NOT, Op, RowVariable, Scalar, Step};
use crate::runtime::run::Run;

/// To scan fewer chunks' rows takes less time than another launch.
const MIN_GAP_CHUNKS: usize = 16;

pub fn open(rows: usize, steps: &[Step], run: &Run) -> RangeSource {
    // A row that is skipped must not have had an effect, or an error.
    let filters = Vec::from_iter(steps.iter().map_while(|step| match step {
        Step::Filter(test) if !test.properties.can_fail => Some(test),
        _ => None,
    }));
    let chunk_rows = run.stream.gpu().properties().chunk_rows;
    let map = filters.iter().find_map(|test| any_zone_map(test));
    // A short table is scanned in the time that its analysis would take.
    let Some(map) = map.filter(|_| rows > chunk_rows) else {
        return RangeSource::all(rows);
    };
    let zones = map.zones().iter().map(|zone| zone.rows.start..zone.rows.end.min(rows));
    let mut zones = Vec::from_iter(zones.filter(|zone| !zone.is_empty()));
    for test in filters {
        let mut results = ranges_in(&zones, test).into_iter();
        zones.retain(|_| results.next().flatten().is_none_or(|result| result.contains(1)));
    }
    zones.dedup_by(|next, last| {
        let is_near = next.start - last.end < MIN_GAP_CHUNKS * chunk_rows;
        last.end = if is_near { next.end } else { last.end };
        is_near
    });
    run.context.metrics.rows_filtered_early.add(rows - zones.iter().map(Range::len).sum::<usize>());
    RangeSource(zones.into())
}

/// If it reads a column that has one, at the source's row.
fn zone_map(expr: &Expr) -> Option<&ZoneMap> {
    let Op::Cached(column) = &expr.op else { return None };
    column.zone_map.as_ref().filter(|_| expr.args[0].op == Op::Row(RowVariable::SOURCE))
}

fn any_zone_map(expr: &Expr) -> Option<&ZoneMap> {
    zone_map(expr).or_else(|| operands(expr).iter().find_map(any_zone_map))
}

/// The arguments whose ranges may narrow its own.
fn operands(expr: &Expr) -> &[Expr] {
    match expr.op {
        Op::Call(it) if expr.ty != Type::Bool || [&NOT, &EQUAL, &LESS].contains(&it) => &expr.args,
        Op::And | Op::Or | Op::InList(_) | Op::Within(_) => &expr.args,
        _ => &[],
    }
}

/// Range analysis for each zone. As there, a range holds the values that are not NULL, and true is 1.
fn ranges_in(zones: &[Range<usize>], expr: &Expr) -> Vec<Option<Interval>> {
    let args = Vec::from_iter(operands(expr).iter().map(|arg| ranges_in(zones, arg)));
    let items = listed_numbers(expr);
    let narrowed = |at: usize| {
        let arg = |number: usize| args.get(number)?[at];
        match &expr.op {
            Op::Cached(_) => match zone_map(expr)?.values_in(&zones[at]) {
                Some(values) => Some(Interval::from(&values)),
                None => expr.properties.range.map(|all| Interval::new(all.min, all.min)),
            },
            Op::Literal(literal) => number(expr.ty, &literal.resolve().ok()?),
            Op::Within(_) => arg(0),
            Op::And => arg(0).zip(arg(1)).map(|(a, b)| Interval::new(a.min & b.min, a.max & b.max)),
            Op::Or => arg(0).zip(arg(1)).map(|(a, b)| Interval::new(a.min | b.min, a.max | b.max)),
            Op::InList(_) => arg(0).map(|value| {
                let next = items.get(items.partition_point(|&item| item < value.min));
                truth(next.is_some_and(|&item| item <= value.max), true)
            }),
            Op::Call(function) => call_range(function, &arg).filter(|range| range.fits(expr.ty)),
            _ => None,
        }
    };
    (0..zones.len())
        .map(|at| expr.properties.range.map(|all| narrowed(at).unwrap_or(all)))
        .collect()
}

fn call_range(function: &Function, arg: &dyn Fn(usize) -> Option<Interval>) -> Option<Interval> {
    if *function == NOT {
        arg(0).map(|test| truth(test.contains(0), test.contains(1)))
    } else if *function == LESS {
        arg(0).zip(arg(1)).map(|(a, b)| truth(a.min < b.max, a.max >= b.min))
    } else if *function == EQUAL {
        let overlap = |a: Interval, b: Interval| a.min <= b.max && b.min <= a.max;
        arg(0).zip(arg(1)).map(|(a, b)| truth(overlap(a, b), a.union(b).spread() > 0))
    } else {
        (function.range)(arg)
    }
}

fn truth(may_be_true: bool, may_be_false: bool) -> Interval {
    Interval::new((!may_be_false).into(), may_be_true.into())
}

fn number(ty: Type, scalar: &Scalar) -> Option<Interval> {
    if let Scalar::Bits(bits) = scalar { Some(Interval::of_bits(ty, *bits)) } else { None }
}

/// Those of an `IN` list, ascending.
fn listed_numbers(expr: &Expr) -> Vec<i128> {
    let Op::InList(list) = &expr.op else { return Vec::new() };
    let numbers = list.iter().filter_map(|item| number(expr.args[0].ty, item));
    let mut numbers = Vec::from_iter(numbers.map(|point| point.min));
    numbers.sort_unstable();
    numbers
}
