// Conversions between numbers.
#pragma once

#include "dfcuda/sql/floats.cuh"
#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

// Never fails: integers wrap, and floats round to nearest.
template <class To, class From> DFCUDA_FN Nullable<To> convert(Nullable<From> x) {
  if constexpr (is_float<To> && is_float<From> && !is_same<To, From>)
    return {resize_float<To>(x.value), x.valid};
  else
    return {To(x.value), x.valid};
}

template <class To, class From> DFCUDA_FN Nullable<To> reinterpret(Nullable<From> x) {
  return {bit_cast<To>(x.value), x.valid};
}

// To an integer, toward zero. Fails if the result does not fit.
template <class To, class From>
DFCUDA_FN Nullable<To> to_integer(Status* status, Nullable<From> x) {
  if (!x.valid)
    return null<To>();
  if constexpr (is_float<From>) {
    if (!(f64(x.value) >= -0x1p127 && f64(x.value) < 0x1p127))
      return fail<To>(status, ERROR_CAST);
  }
  const i128 whole = i128(x.value);
  return whole == i128(To(whole)) ? some(To(whole)) : fail<To>(status, ERROR_CAST);
}

// The result of arithmetic that was done in 128 bits. Fails if it does not fit.
template <class To> DFCUDA_FN Nullable<To> narrow(Status* status, Nullable<i128> x) {
  const bool overflows = x.valid && x.value != i128(To(x.value));
  return overflows ? fail<To>(status, ERROR_OVERFLOW) : convert<To>(x);
}

} // namespace dfcuda::sql
