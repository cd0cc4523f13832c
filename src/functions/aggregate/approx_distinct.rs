//! `approx_distinct`, by the very HyperLogLog that DataFusion has.
//!
//! It groups twice: by the register too, for the greatest rank, and then for a histogram of those.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::hash_utils::{HLL_RANDOM_STATE, create_hashes};
use datafusion::functions_aggregate::approx_distinct::ApproxDistinct;

use super::primitives::{count, int64, sum};
use super::{AggregateCall, AggregateFunction, AggregateImpl, Arguments, Hasher, is};
use crate::column::Type;
use crate::functions::arithmetic::{MULTIPLY, with_constant};
use crate::functions::bits::{BITWISE_AND, SHIFT_LEFT, SHIFT_RIGHT};
use crate::functions::refusal::Supported;
use crate::functions::types::Signature::Exact;
use crate::ir::{Expr, Function, Grouping, Interval, device_functions};

pub const FUNCTIONS: &[AggregateFunction] = &[AggregateFunction {
    is: is::<ApproxDistinct>,
    signature: Exact(&[|ty| Type::of_physical(ty).is_some()]),
    implementation: &Sketch,
}];

device_functions! {
    HASH_INTEGER = Function::strict("foldhash_integer", "u64(i128)");
    HASH_TEXT = Function::strict("foldhash_text", "u64(Text, bool, bool)");
    RANK = Function { range: |_| Some(Interval::new(1, TOP_RANK)), ..Function::strict("hll_rank", "i64(u64)") };
    ADD_RANKS = Function::never_null("hll_add_ranks", "f64(f64, i64, i64)");
    ESTIMATE = Function::never_null("hll_estimate", "u64(f64, i64)");
}

const INDEX_BITS: i128 = 14;
const TOP_RANK: i128 = 65 - INDEX_BITS;
/// A word of the histogram counts the registers of this many ranks.
const RANKS_PER_WORD: i128 = 4;
const WORDS: i128 = TOP_RANK / RANKS_PER_WORD + 1;

pub fn register_of(hash: Expr) -> Expr {
    with_constant(&BITWISE_AND, hash.converted(Type::I64), (1 << INDEX_BITS) - 1)
}

pub fn rank_of(hash: Expr) -> Expr {
    Expr::call(&RANK, Type::I64, [hash])
}

/// The state is the number of registers in use, and then the histogram. DataFusion counts the values
/// of a type of up to 16 bits exactly, and the state is then only that count.
struct Sketch;

impl AggregateImpl for Sketch {
    fn update(&self, call: &AggregateCall, args: Arguments, grouping: &mut Grouping) -> Vec<Expr> {
        let rank = args.value();
        let mut state = vec![count(rank.clone(), grouping)];
        if call.hasher().is_some() {
            // A shift's count wraps at 64.
            let place = with_constant(&MULTIPLY, rank.clone(), 64 / RANKS_PER_WORD);
            let one = Expr::call(&SHIFT_LEFT, Type::I64, [int64(1), place]);
            let word = with_constant(&SHIFT_RIGHT, rank, RANKS_PER_WORD.ilog2().into());
            let ones = (0..WORDS).map(|at| one.clone().only_if(word.clone().equals(int64(at))));
            state.extend(ones.map(|one| sum(one, grouping)));
        }
        state
    }

    fn merge(&self, _: &AggregateCall, _: &[Expr], _: &mut Grouping) -> Vec<Expr> {
        unreachable!("the states of DISTINCT calls are not exchanged")
    }

    fn evaluate(&self, _: &AggregateCall, state: &[Expr]) -> Supported<Expr> {
        let (used, words) = (state[0].clone(), &state[1..]);
        if words.is_empty() {
            return Ok(used.converted(Type::U64));
        }
        let sum = words.iter().enumerate().rfold(Expr::float(0.0), |sum, (at, word)| {
            let least = int64(at as i128 * RANKS_PER_WORD);
            Expr::call(&ADD_RANKS, Type::F64, [sum, word.clone(), least])
        });
        Ok(Expr::call(&ESTIMATE, Type::U64, [sum, used]))
    }

    /// What DataFusion would refuse once it runs is left for it to refuse.
    fn supports(&self, call: &AggregateCall) -> bool {
        *HASHES_ALIKE && call.expr.create_accumulator().is_ok()
    }

    fn is_always_distinct(&self) -> bool {
        true
    }

    fn hasher(&self, call: &AggregateCall) -> Option<Hasher> {
        (Type::of_physical(&call.input)?.bytes() > 2).then_some(hash)
    }
}

fn hash(value: Expr, data_type: &DataType) -> Expr {
    let unsigned = match value.ty {
        Type::Text => {
            let is_str = matches!(data_type, DataType::Utf8 | DataType::LargeUtf8);
            let is_view = matches!(data_type, DataType::Utf8View | DataType::BinaryView);
            let operands = [value, Expr::boolean(is_str), Expr::boolean(is_view)];
            return Expr::call(&HASH_TEXT, Type::U64, operands);
        }
        Type::I32 => Type::U32,
        Type::I64 => Type::U64,
        ty => ty,
    };
    Expr::call(&HASH_INTEGER, Type::U64, [value.converted(unsigned).converted(Type::I128)])
}

/// The hash may change with any version of its crate, or of Rust. The CPU then keeps the function.
static HASHES_ALIKE: LazyLock<bool> = LazyLock::new(|| {
    use DataType::*;
    const SUM_OF_HASHES: u64 = 0x5ce7_c9f9_5ee5_a142;
    let digits = "0123456789".repeat(40);
    let strings = [0, 3, 7, 12, 16, 17, 100, 200, 400].map(|length| &digits[..length]);
    let strings: ArrayRef = Arc::new(StringArray::from_iter_values(strings));
    let numbers: ArrayRef = Arc::new(Int64Array::from(vec![-7]));
    let samples = [Utf8, Utf8View, Binary].map(|ty| cast(&strings, &ty)).into_iter();
    let mut samples = samples.chain([Int32, Int64, Decimal128(9, 0)].map(|ty| cast(&numbers, &ty)));
    let sum = samples.try_fold(0, |sum, sample| {
        let sample = sample.ok()?;
        let mut hashes = vec![0; sample.len()];
        create_hashes([sample.as_ref()], &HLL_RANDOM_STATE, &mut hashes).ok()?;
        Some(hashes.into_iter().fold(sum, u64::wrapping_add))
    });
    sum == Some(SUM_OF_HASHES)
});
