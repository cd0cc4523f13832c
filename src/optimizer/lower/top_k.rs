//! Drops the rows that cannot be among the first k of a sort. A first pass spreads the rows over
//! buckets, and the k-th least of the buckets' minima is the threshold for a second.

use std::slice;

use super::pipelines::Pipelines;
use crate::column::Type;
use crate::functions::arithmetic::{ADD, MULTIPLY, SUBTRACT};
use crate::functions::intrinsics::{GET, ORDINAL, RAISE_THRESHOLD, RECORD_RANK};
use crate::ir::{Expr, Pipeline, RowVariable, Sink, SortKey, Source, TopK, source_row};
use crate::optimizer::builder::ProgramBuilder;
use crate::optimizer::keys::Packing;

/// With this many buckets for each row wanted, few of those rows share one.
const BUCKETS_PER_ROW: usize = 8;
const MIN_BUCKETS: usize = 1024;

/// Keeps the first k rows, and a few more. It runs `input` twice, so rows that stream from the
/// host all pass.
pub fn top_k(input: Pipelines, TopK { keys, k }: &TopK, builder: &mut ProgramBuilder) -> Pipelines {
    if !input.is_rescannable() {
        return input;
    }
    let rank = rank(keys, &input.columns());
    let count = (k * BUCKETS_PER_ROW).max(MIN_BUCKETS).next_power_of_two();
    let minima = builder.new_scratch(count * size_of::<u64>(), Some(u8::MAX));
    let threshold = builder.new_scratch(size_of::<u64>(), Some(0));

    let operands = [minima.clone(), Expr::count(count), RowVariable::SOURCE.row(), rank.clone()];
    let mut noted = input.clone().effect(&Expr::call(&RECORD_RANK, Type::Bool, operands));
    noted.0.iter_mut().for_each(|pipeline| pipeline.counters.clear());
    // Without its minima, every row passes.
    builder.add_stage(noted.project(&[]).into_stage(Sink::Discard { is_optional: true }));

    let buckets = Pipelines::from(Pipeline::new(Source::Range(count), count as u64, Vec::new()));
    let operands =
        [threshold.clone(), minima, Expr::count(count), source_row(count), Expr::count(*k)];
    let raise = Expr::call(&RAISE_THRESHOLD, Type::Bool, operands);
    builder.add_stage(buckets.effect(&raise).into_effects());

    let threshold = Expr::call(&GET, Type::U64, [threshold, Expr::count(0)]);
    input.filter(&threshold.less_than(rank).not())
}

/// A `u64` that is no greater for a row that sorts earlier: the leading keys side by side if their
/// ranges allow, and else what fits of the first.
pub fn rank(keys: &[SortKey], columns: &[Expr]) -> Expr {
    let values: Vec<_> = keys.iter().map(|key| key.value.bind(columns)).collect();
    let directed = |SortKey { options, .. }: &SortKey, value: &Expr, ordinal: Expr, last: u64| {
        let reversed = Expr::call(&SUBTRACT, Type::U64, [Expr::u64(last), ordinal.clone()]);
        let of_null = Expr::u64(if options.nulls_first { 0 } else { last });
        if options.descending { reversed } else { ordinal }.if_else(value.is_not_null(), of_null)
    };

    // Each key has a code for NULL at either end.
    let (mut packed, mut unused) = (None, u64::MAX);
    for (key, value) in keys.iter().zip(&values) {
        let packing = Packing::of(slice::from_ref(value), false);
        let Some(packing) = packing.filter(|own| own.greatest < unused.saturating_sub(2)) else {
            break;
        };
        let codes = packing.greatest + 3;
        let ordinal =
            Expr::call(&ADD, Type::U64, [packing.pack(slice::from_ref(value)), Expr::u64(1)]);
        let earlier =
            Expr::call(&MULTIPLY, Type::U64, [packed.unwrap_or(Expr::u64(0)), Expr::u64(codes)]);
        let own = directed(key, value, ordinal, codes - 1);
        packed = Some(Expr::call(&ADD, Type::U64, [earlier, own]));
        unused /= codes;
    }
    let ordinal = Expr::call(&ORDINAL, Type::U64, [values[0].clone()]);
    packed.unwrap_or_else(|| directed(&keys[0], &values[0], ordinal, u64::MAX))
}
