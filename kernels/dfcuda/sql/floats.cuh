// Float arithmetic that makes the same NaNs as the host: comparisons can see a NaN's sign, and
// grouping its every bit.
#pragma once

#include "dfcuda/order.cuh"

namespace dfcuda::sql {

template <class T> DFCUDA_FN Bits<T> quiet_bit() {
  return Bits<T>(1) << (sizeof(T) == 4 ? 22 : 51);
}

template <class T> DFCUDA_FN T quiet_nan(bool negative, Bits<T> payload) {
  const Bits<T> exponent = ~sign_bit<T>() & ~(2 * quiet_bit<T>() - 1);
  return from_bits<T>((negative ? sign_bit<T>() : 0) | exponent | quiet_bit<T>() | payload);
}

// `result` of an operation on a and b, with the host's choice of NaN.
template <class T> DFCUDA_FN T host_result(T result, T a, T b) {
  if (result == result)
    return result;
  if (a != a || b != b)
    return from_bits<T>(to_bits(a != a ? a : b) | quiet_bit<T>());
  return quiet_nan<T>(DFCUDA_HOST_NAN_IS_NEGATIVE, 0);
}

// Between f32 and f64. A NaN keeps its sign and the top of its payload.
template <class To, class From> DFCUDA_FN To resize_float(From x) {
  if (x == x)
    return To(x);
  const u64 payload = to_bits(x) & (quiet_bit<From>() - 1);
  return quiet_nan<To>(to_bits(x) & sign_bit<From>(),
                       Bits<To>(sizeof(To) > sizeof(From) ? payload << 29 : payload >> 29));
}

} // namespace dfcuda::sql
