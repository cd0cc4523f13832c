//! Each capacity kind against `%`, at the edges of 32 and 64 bits.

use super::support::compile;

const SOURCE: &str = r#"
#include "dfcuda/table.cuh"
using namespace dfcuda;

static_assert(PowerOfTwo::round_up(1) == 1 && PowerOfTwo::round_up(1025) == 2048);
static_assert(Prime::round_up(1) == 2 && Prime::round_up(24) == 29 && Prime::round_up(121) == 127);

extern "C" __global__ void reduce(const u64* cases, u64 count, u64* results) {
  for_each_index(count, [&](u64 i) {
    const WORD hash = cases[2 * i];
    const Extent extent = extent_of(cases[2 * i + 1]);
    results[3 * i] = PowerOfTwo::reduce(hash, extent);
    results[3 * i + 1] = Prime::reduce(hash, extent);
    results[3 * i + 2] = AnySize::reduce(hash, extent);
  });
}"#;

#[test]
fn each_kind_agrees_with_the_remainder() {
    let primes =
        [2, 3, 65_537, (1 << 31) - 1, (1 << 32) - 5, (1 << 32) + 15, (1 << 61) - 1, u64::MAX - 58];
    for bits in [32, 64] {
        let max = u64::MAX >> (64 - bits);
        let around = |n: u64| [n.wrapping_sub(1) & max, n & max, n.wrapping_add(1) & max];
        let edges: Vec<u64> =
            (0..bits).map(|bit| 1 << bit).chain(primes).chain([0]).flat_map(around).collect();
        let mut cases = Vec::new();
        for &size in edges.iter().filter(|&&size| size > 0) {
            let multiples =
                [size, max / size * size, max / size / 2 * size].into_iter().flat_map(around);
            cases.extend(edges.iter().copied().chain(multiples).map(|hash| [hash, size]));
        }
        let kernel = compile(&format!("#define WORD u{bits}\n{SOURCE}"), "reduce");
        let mut results = vec![[0u64; 3]; cases.len()];
        let arguments = kernel.arguments().input(&cases).value(cases.len()).output(&mut results);
        unsafe { arguments.launch(2, 32) }.unwrap();

        for ([hash, size], [masked, prime, scaled]) in cases.into_iter().zip(results) {
            assert_eq!(prime, hash % size, "{hash} % {size}");
            assert!(!size.is_power_of_two() || masked == hash % size, "{hash} % {size}");
            // Scaling keeps the part of the product that `%` by the word's range takes away.
            let product = u128::from(hash) * u128::from(size);
            assert_eq!(u128::from(scaled) << bits, product - product % (1 << bits));
            assert!(scaled < size);
        }
    }
}
