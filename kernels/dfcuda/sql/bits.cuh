// The bit operators. Narrower integers come extended to 64 bits.
#pragma once

#include "dfcuda/sql/arithmetic.cuh"

namespace dfcuda::sql {

template <class T> DFCUDA_FN Nullable<T> bitwise_and(Nullable<T> a, Nullable<T> b) {
  return wrapping(a, b, [](u64 x, u64 y) { return x & y; });
}
template <class T> DFCUDA_FN Nullable<T> bitwise_or(Nullable<T> a, Nullable<T> b) {
  return wrapping(a, b, [](u64 x, u64 y) { return x | y; });
}
template <class T> DFCUDA_FN Nullable<T> bitwise_xor(Nullable<T> a, Nullable<T> b) {
  return wrapping(a, b, [](u64 x, u64 y) { return x ^ y; });
}
template <class T> DFCUDA_FN Nullable<T> shift_left(Nullable<T> a, Nullable<T> b) {
  return wrapping(a, b, [](u64 x, u64 count) { return x << count % 64; });
}
template <class T> DFCUDA_FN Nullable<T> shift_right(Nullable<T> a, Nullable<T> b) {
  return wrapping(a, b, [](u64 x, u64 count) { return T(x) >> count % 64; });
}

// A strict session's shifts, which multiply or divide by a power of two. They take integers of up
// to 64 bits, which no count above 64 changes further.
template <class>
DFCUDA_CALLED_FN Nullable<i128> exact_shift(Status* status, Nullable<i128> x, Nullable<i128> count,
                                            Truth is_left) {
  if (!x.valid || !count.valid)
    return null<i128>();
  if (count.value < 0)
    return fail<i128>(status, ERROR_OVERFLOW);
  const u32 places = u32(lesser<i128>(count.value, 64));
  return some(is_left.value ? i128(u128(x.value) << places) : x.value >> places);
}

} // namespace dfcuda::sql
