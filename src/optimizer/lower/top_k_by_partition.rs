//! Drops most of the rows that cannot be among the first k of their window partition, before its sort.
//!
//! A first pass spreads each partition's rows over k buckets. The greatest of their minima is the
//! partition's threshold for a second, since at least k rows do not exceed it. What passes is a prefix of
//! the partition, so its ranks are unchanged.

use super::pipelines::Pipelines;
use super::sort::as_codes;
use super::top_k::rank;
use crate::column::Type;
use crate::functions::arithmetic::{ADD, DIVIDE, MODULO, MULTIPLY};
use crate::functions::intrinsics::{GET, HASH, INVERT_BITS, RECORD_RANK};
use crate::ir::{Expr, Pipeline, Ranking, RowVariable, Sink, SortKey, Source, source_row};
use crate::optimizer::builder::ProgramBuilder;
use crate::optimizer::estimate::Estimate;
use crate::optimizer::keys::Packing;

/// Fewer rows are sorted in less time than two more stages take.
const MIN_ROWS: f64 = 4096.0;
/// About ln k rows pass for each bucket.
const MIN_ROWS_PER_BUCKET: f64 = 8.0;
/// The first pass takes a sample of no more. If each row were a new minimum, as under the reverse of a
/// table's order, all their atomics would take turns on a few words.
const MAX_ROWS_PER_BUCKET: f64 = 256.0;
/// Sorting a row costs more than scanning this many again.
const MAX_SCANNED_PER_ROW: f64 = 16.0;
const MAX_BUCKETS: u64 = 1 << 31;

/// The last columns of `input` are the values of the `keys`. All its rows pass unless it can run twice,
/// and its partition keys are dense.
pub fn top_k_by_partition(
    input: Pipelines,
    keys: &[SortKey],
    Ranking { partition_keys, peer_keys, is_dense, max_rank }: Ranking,
    estimate: &Estimate,
    builder: &mut ProgramBuilder,
) -> Pipelines {
    let rows = estimate.size.rows;
    let may_pay = rows >= MIN_ROWS && estimate.scanned <= MAX_SCANNED_PER_ROW * rows;
    let is_possible = input.is_rescannable() && peer_keys > partition_keys;
    let Some(k) = max_rank.filter(|_| may_pay && is_possible) else { return input };

    let width = input.0[0].columns.len();
    let coded = with_codes(input.clone(), width - keys.len(), peer_keys);
    let values = coded.columns().split_off(width);
    let (partition, order) = values.split_at(partition_keys);
    let Some(packing) = Packing::of(partition, true) else { return input };
    let slots = packing.greatest.saturating_add(1);
    let buckets = slots.saturating_mul(k as u64);
    let rows_per_bucket = rows / buckets as f64;
    if buckets > MAX_BUCKETS
        || rows_per_bucket < MIN_ROWS_PER_BUCKET
        || !builder.try_reserve((buckets + slots) as usize * size_of::<u64>())
    {
        return input;
    }

    let (slots, buckets, k) = (slots as usize, buckets as usize, Expr::count(k));
    let slot = packing.pack(partition).converted(Type::U32);
    let order = keys[partition_keys..].iter().zip(order);
    let order = order.map(|(key, value)| SortKey { value: value.clone(), ..*key });
    let rank = rank(&Vec::from_iter(order), &coded.columns());
    let minima = Minima::new(buckets, builder);

    let row_hash = Expr::call(&HASH, Type::U32, [RowVariable::SOURCE.row()]);
    let last_sampled = f64::from(u32::MAX) * (MAX_ROWS_PER_BUCKET / rows_per_bucket).min(1.0);
    let is_sampled = Expr::count(last_sampled as usize).less_than(row_hash.clone()).not();
    // A dense rank counts values, so peers must share a bucket.
    let hash = if is_dense { Expr::call(&HASH, Type::U32, [rank.clone()]) } else { row_hash };
    let first = Expr::call(&MULTIPLY, Type::U32, [slot.clone(), k.clone()]);
    let bucket =
        Expr::call(&ADD, Type::U32, [first, Expr::call(&MODULO, Type::U32, [hash, k.clone()])]);
    let mut noted = coded.clone().filter(&is_sampled).effect(&minima.record(bucket, rank.clone()));
    noted.0.iter_mut().for_each(|pipeline| pipeline.counters.clear());
    // An empty bucket lets its whole partition pass.
    builder.add_stage(noted.project(&[]).into_stage(Sink::Discard { is_optional: true }));

    // A maximum is the inverse of the least inverse.
    let (thresholds, bucket) = (Minima::new(slots, builder), source_row(buckets));
    let invert = |word| Expr::call(&INVERT_BITS, Type::U64, [word]);
    let own_slot = Expr::call(&DIVIDE, Type::U32, [bucket.clone(), k]);
    let raise = thresholds.record(own_slot, invert(minima.get(bucket)));
    let each = Pipelines::from(Pipeline::new(Source::Range(buckets), buckets as u64, Vec::new()));
    builder.add_stage(each.effect(&raise).into_effects());

    let mut kept = coded.filter(&invert(thresholds.get(slot)).less_than(rank).not());
    kept.0.iter_mut().for_each(|pipeline| pipeline.columns.truncate(width));
    kept
}

/// Repeats `count` columns from the `first` on, each as its dictionary codes if it has those.
fn with_codes(mut input: Pipelines, first: usize, count: usize) -> Pipelines {
    for at in first..first + count {
        let codes = as_codes(input.0.iter().map(|it| it.columns[at].clone()).collect());
        input.0.iter_mut().zip(codes).for_each(|(pipeline, code)| pipeline.columns.push(code));
    }
    input
}

/// An array of words, each the least that has been recorded there.
struct Minima {
    words: Expr,
    len: usize,
}

impl Minima {
    fn new(len: usize, builder: &mut ProgramBuilder) -> Self {
        Self { words: builder.new_scratch(len * size_of::<u64>(), Some(u8::MAX)), len }
    }

    fn record(&self, index: Expr, word: Expr) -> Expr {
        let wraps_at = Expr::count(self.len.next_power_of_two());
        Expr::call(&RECORD_RANK, Type::Bool, [self.words.clone(), wraps_at, index, word])
    }

    fn get(&self, index: Expr) -> Expr {
        Expr::call(&GET, Type::U64, [self.words.clone(), index])
    }
}
