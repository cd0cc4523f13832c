// Exact Decimal128 arithmetic on unscaled values. The planner supplies the powers of ten.
#pragma once

#include "dfcuda/sql/arithmetic.cuh"

namespace dfcuda::sql {

using Decimal = Nullable<i128>;

DFCUDA_FN u128 magnitude(i128 x) { return x < 0 ? -u128(x) : u128(x); }

DFCUDA_CALLED_FN bool product_overflows(i128 a, i128 b) {
  const u128 limit = sign_bit<i128>() - ((a < 0) == (b < 0));
  return a != 0 && magnitude(b) > limit / magnitude(a);
}

template <class, u64 ERROR = ERROR_OVERFLOW>
DFCUDA_FN Decimal decimal_multiply(Status* status, Decimal a, Decimal b) {
  if (!a.valid || !b.valid)
    return null<i128>();
  // Nearly all decimals fit 64 bits, and their products cannot overflow.
  if (a.value == i64(a.value) && b.value == i64(b.value))
    return some(i128(i64(a.value)) * i64(b.value));
  return product_overflows(a.value, b.value) ? fail<i128>(status, ERROR) : multiply(a, b);
}

// The same, as a step of a cast.
template <class> DFCUDA_FN Decimal decimal_upscale(Status* status, Decimal x, Decimal factor) {
  return decimal_multiply<i128, ERROR_CAST>(status, x, factor);
}

// operation(a * a_factor, b * b_factor). If either is NULL, nothing can fail.
template <class Operation>
DFCUDA_FN Decimal rescaled(Status* status, Decimal a, Decimal a_factor, Decimal b, Decimal b_factor,
                           Operation operation) {
  if (!a.valid || !b.valid)
    return null<i128>();
  a = decimal_multiply<i128>(status, a, a_factor);
  b = decimal_multiply<i128>(status, b, b_factor);
  return a.valid && b.valid ? operation(a, b) : null<i128>();
}

template <class, class... Operands> DFCUDA_FN Decimal decimal_add(Status* status, Operands... xs) {
  return rescaled(status, xs..., [&](Decimal a, Decimal b) {
    const Decimal sum = add(a, b);
    return (sum.value < a.value) != (b.value < 0) ? fail<i128>(status, ERROR_OVERFLOW) : sum;
  });
}

template <class, class... Operands>
DFCUDA_FN Decimal decimal_subtract(Status* status, Operands... xs) {
  return rescaled(status, xs..., [&](Decimal a, Decimal b) {
    const Decimal rest = subtract(a, b);
    return (rest.value > a.value) != (b.value < 0) ? fail<i128>(status, ERROR_OVERFLOW) : rest;
  });
}

template <class, class... Operands>
DFCUDA_FN Decimal decimal_divide(Status* status, Operands... xs) {
  return rescaled(status, xs..., [&](Decimal a, Decimal b) { return divide(status, a, b); });
}

template <class, class... Operands>
DFCUDA_FN Decimal decimal_modulo(Status* status, Operands... xs) {
  return rescaled(status, xs..., [&](Decimal a, Decimal b) {
    const bool overflows = a.value == lowest<i128>() && b.value == -1;
    return overflows ? fail<i128>(status, ERROR_OVERFLOW) : modulo(status, a, b);
  });
}

// A sum that outgrows 128 bits is kept as the sums of its terms' high and low halves.
template <class> DFCUDA_FN Decimal high_half(Decimal x) { return {x.value >> 64, x.valid}; }
template <class> DFCUDA_FN Decimal low_half(Decimal x) { return {u64(x.value), x.valid}; }

// Such a sum, times `factor`, over `count`, toward zero.
template <class>
DFCUDA_CALLED_FN Decimal wide_mean(Status* status, Decimal highs, Decimal lows, Decimal count,
                                   Decimal factor) {
  if (!highs.valid)
    return null<i128>();
  const i128 top = highs.value + (lows.value >> 64);
  const bool negative = top < 0;
  const u64 low = negative ? -u64(lows.value) : u64(lows.value);
  const u128 high = negative ? u128(-top - (low != 0)) : u128(top), divisor = count.value;
  const u128 carried = high % divisor << 64 | low;
  const Decimal whole = some(i128(high / divisor << 64 | carried / divisor));
  const Decimal fraction = some(i128(carried % divisor * factor.value / divisor));
  const Decimal mean = decimal_add<i128>(status, whole, factor, fraction, some(i128(1)));
  return negative ? negate(mean) : mean;
}

// Divides by a power of ten above 1, and rounds halves away from zero.
template <class> DFCUDA_FN Decimal decimal_round(Decimal x, Decimal divisor) {
  const i128 quotient = x.value / divisor.value, rest = x.value - quotient * divisor.value;
  const i128 half = divisor.value / 2;
  return {quotient + (rest >= half) - (rest <= -half), x.valid};
}

// Fails unless |x| < bound.
template <class> DFCUDA_FN Decimal check_precision(Status* status, Decimal x, Decimal bound) {
  return x.valid && magnitude(x.value) >= u128(bound.value) ? fail<i128>(status, ERROR_PRECISION)
                                                            : x;
}

} // namespace dfcuda::sql
