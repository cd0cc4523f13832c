// DataFusion's HyperLogLog, with Ertl's estimator. The steps are in its order, so floats round
// alike.
#pragma once

#include "dfcuda/sql/math.cuh"

namespace dfcuda::sql {

constexpr u32 HLL_INDEX_BITS = 14, HLL_TOP_RANK = 65 - HLL_INDEX_BITS;
constexpr f64 HLL_REGISTERS = 1 << HLL_INDEX_BITS;

template <class> DFCUDA_FN Nullable<i64> hll_rank(Nullable<u64> hash) {
  const u64 bits = hash.value >> HLL_INDEX_BITS | u64(1) << (HLL_TOP_RANK - 1);
  return {64 - i64(leading_zeros(bits & -bits)), hash.valid};
}

DFCUDA_FN f64 hll_tau(f64 x) {
  if (x == 0 || x == 1)
    return 0;
  f64 z = 1 - x;
  DFCUDA_NO_UNROLL
  for (f64 y = 0.5, before = -1; z != before; y *= 0.5)
    x = sqrt(x), before = z, z -= (1 - x) * (1 - x) * y;
  return z / 3;
}

// Of an x below 1.
DFCUDA_FN f64 hll_sigma(f64 x) {
  f64 z = x;
  DFCUDA_NO_UNROLL
  for (f64 y = 1, before = -1; z != before; y += y)
    x *= x, before = z, z += x * y;
  return z;
}

// Adds four ranks to the harmonic sum of those above them. `counts` has 16 bits for each, from the
// `least` on, which say how many registers have it.
template <class>
DFCUDA_CALLED_FN Real hll_add_ranks(Real sum, Nullable<i64> counts, Nullable<i64> least) {
  f64 z = sum.value;
  DFCUDA_NO_UNROLL
  for (i64 rank = least.value + 3; rank >= least.value && rank > 0; --rank) {
    const f64 count = counts.valid ? u16(counts.value >> 16 * (rank % 4)) : 0;
    z = rank == HLL_TOP_RANK ? HLL_REGISTERS * hll_tau(1 - count / HLL_REGISTERS)
                             : (z + count) * 0.5;
  }
  return some(z);
}

template <class> DFCUDA_CALLED_FN Nullable<u64> hll_estimate(Real sum, Nullable<i64> used) {
  constexpr f64 LN_2 = 0.6931471805599453, BEYOND_U64 = 18446744073709551616.0;
  if (used.value == 0)
    return some(u64(0));
  const f64 z = sum.value + HLL_REGISTERS * hll_sigma(1 - f64(used.value) / HLL_REGISTERS);
  const f64 estimate = round(0.5 / LN_2 * HLL_REGISTERS * HLL_REGISTERS / z);
  return some(estimate < BEYOND_U64 ? u64(estimate) : ~u64(0));
}

} // namespace dfcuda::sql
