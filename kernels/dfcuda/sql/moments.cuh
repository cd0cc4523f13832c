// Variance by the shifted data algorithm. The difference of plain sums of values and of squares
// could lose every digit. So each value is shifted by one of its group's own, and
// products and sums are compensated for rounding.
#pragma once

#include "dfcuda/reduction.cuh"
#include "dfcuda/sql/arithmetic.cuh"

namespace dfcuda::sql {

// The accumulator that holds a group's shift. It takes no input: the first `settle` sets it.
struct VarianceShift {
  using Value = u64;
  // A NaN, so a value with these bits may as well leave it unset.
  static DFCUDA_FN u64 identity() { return ~u64(0); }
  static DFCUDA_FN u64 merge(u64 held, u64) { return held; }
  static DFCUDA_FN void apply(u64*, u64) {}

  static DFCUDA_FN Nullable<f64> settle(u8* state, Nullable<f64> x) {
    u64* shift = reinterpret_cast<u64*>(state);
    u64 held = load_relaxed(shift);
    if (held == identity() && x.valid)
      held = compare_and_swap(shift, identity(), to_bits(x.value));
    return held == identity() ? x : some(from_bits<f64>(held));
  }
};

DFCUDA_FN Compensated product(Compensated a, f64 b) {
  const f64 rounded = a.sum * b, error = fma(a.sum, b, -rounded) + a.error * b;
  return {rounded, rounded - rounded == 0 ? error : 0};
}

// A Compensated passes through expressions as the bits of an i128.
template <class> DFCUDA_FN Nullable<i128> weighted(Nullable<f64> weight, Nullable<f64> x) {
  return {bit_cast<i128>(product({weight.value}, x.value)), weight.valid && x.valid};
}

template <class>
DFCUDA_FN Nullable<i128> weighted_product(Nullable<f64> weight, Nullable<f64> x, Nullable<f64> y) {
  return {bit_cast<i128>(product(product({weight.value}, x.value), y.value)),
          weight.valid && x.valid};
}

// The sum of squared deviations from the mean.
template <class>
DFCUDA_FN Nullable<f64> squared_deviations(Nullable<f64> weight, Nullable<i128> sum_bits,
                                           Nullable<i128> square_bits) {
  const Compensated sum = bit_cast<Compensated>(sum_bits.value);
  const Compensated squares = bit_cast<Compensated>(square_bits.value);
  // NaN if any value is not finite.
  if (sum.sum - sum.sum != 0)
    return some(sum.sum - sum.sum);
  if (squares.sum - squares.sum != 0)
    return some(squares.sum);

  // Shifted again, by a float near the mean, the values have a small sum.
  const f64 centre = (sum.sum + sum.error) / weight.value;
  const Compensated rest = FloatSum::merge(sum, product({weight.value}, -centre));
  const Compensated around = FloatSum::merge(squares, product(FloatSum::merge(sum, rest), -centre));
  const f64 offset = rest.sum + rest.error;
  return some(greater(around.sum + around.error - offset * offset / weight.value, 0.0));
}

// The same for the products of two variables' deviations.
template <class>
DFCUDA_FN Nullable<f64> mixed_deviations(Nullable<f64> weight, Nullable<i128> x_bits,
                                         Nullable<i128> y_bits, Nullable<i128> product_bits) {
  const Compensated x = bit_cast<Compensated>(x_bits.value),
                    y = bit_cast<Compensated>(y_bits.value);
  const f64 centre = (x.sum + x.error) / weight.value;
  const Compensated rest = FloatSum::merge(x, product({weight.value}, -centre));
  const Compensated around =
      FloatSum::merge(bit_cast<Compensated>(product_bits.value), product(y, -centre));
  return some(around.sum + around.error -
              (rest.sum + rest.error) * (y.sum + y.error) / weight.value);
}

// The median of two. An integer one rounds toward zero.
template <class T> DFCUDA_FN Nullable<T> midpoint(Nullable<T> a, Nullable<T> b) {
  if constexpr (is_float<T>) {
    return multiply(add(a, b), some(T(0.5)));
  } else {
    const T x = a.value, y = b.value, sum = add(a, b).value;
    const bool overflows = (x < 0) == (y < 0) && (sum < 0) != (x < 0);
    return {overflows ? x / 2 + y / 2 + (x % 2 + y % 2) / 2 : sum / 2, a.valid && b.valid};
  }
}

} // namespace dfcuda::sql
