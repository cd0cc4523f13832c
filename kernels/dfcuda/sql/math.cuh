// Functions of floats. An f32 goes through them as an f64.
#pragma once

#include "dfcuda/sql/floats.cuh"
#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

using Real = Nullable<f64>;

// A function's result for x. As on the host, a NaN passes through.
DFCUDA_FN Real result_for(Real x, f64 result) {
  return {x.value == x.value ? result : x.value, x.valid};
}

// Halves go away from zero.
template <class> DFCUDA_FN Real round_float(Real x) { return result_for(x, round(x.value)); }
template <class> DFCUDA_FN Real trunc_float(Real x) { return result_for(x, trunc(x.value)); }
template <class> DFCUDA_FN Real floor_float(Real x) { return result_for(x, floor(x.value)); }
template <class> DFCUDA_FN Real ceil_float(Real x) { return result_for(x, ceil(x.value)); }

template <class> DFCUDA_FN Real square_root(Real x) { return result_for(x, sqrt(x.value)); }
template <class> DFCUDA_FN Real checked_square_root(Status* status, Real x) {
  return x.valid && x.value < 0 ? fail<f64>(status, "checked_square_root") : square_root<f64>(x);
}

template <class> DFCUDA_CALLED_FN Real exponential(Real x) { return result_for(x, exp(x.value)); }

// `nan` is what the host gives for a negative number. Its sign differs from function to function.
template <class> DFCUDA_CALLED_FN Real natural_log(Real x, Real nan) {
  return result_for(x, x.value < 0 ? nan.value : log(x.value));
}
template <class> DFCUDA_CALLED_FN Real binary_log(Real x, Real nan) {
  return result_for(x, x.value < 0 ? nan.value : log2(x.value));
}
template <class> DFCUDA_CALLED_FN Real common_log(Real x, Real nan) {
  return result_for(x, x.value < 0 ? nan.value : log10(x.value));
}

DFCUDA_CALLED_FN f64 raise_to(f64 base, f64 exponent) {
  // A card's pow may miss a result that is exact, such as 10^3, and a cast would then give 999.
  f64 product = 1;
  for (u32 factors = 0; factors <= 64; ++factors) {
    if (factors == exponent)
      return product;
    const f64 next = product * base;
    if (!(factors < exponent) || fma(product, base, -next) != 0)
      break;
    product = next;
  }
  // The host's odd powers of a NaN lose its sign.
  if (base != base && exponent == trunc(exponent) && exponent / 2 != trunc(exponent / 2))
    base = from_bits<f64>(to_bits(base) & ~sign_bit<f64>());
  return host_result(pow(base, exponent), base, exponent);
}

template <class> DFCUDA_FN Real power(Status* status, Real base, Real exponent) {
  if (!base.valid || !exponent.valid)
    return null<f64>();
  if (base.value == 0 && exponent.value < 0)
    return fail<f64>(status, "power");
  return some(raise_to(base.value, exponent.value));
}

} // namespace dfcuda::sql
