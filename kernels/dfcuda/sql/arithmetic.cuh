// Integer and float arithmetic, as Arrow's kernels do it: integers wrap, except in division.
#pragma once

#include "dfcuda/sql/cast.cuh"
#include "dfcuda/sql/floats.cuh"
#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

template <class T, class Operation>
DFCUDA_FN Nullable<T> wrapping(Nullable<T> a, Nullable<T> b, Operation operation) {
  using Wide = Unsigned<(sizeof(T) < 4 ? 4 : sizeof(T))>;
  if constexpr (is_float<T>)
    return {host_result<T>(operation(a.value, b.value), a.value, b.value), a.valid && b.valid};
  else
    return {T(operation(Wide(a.value), Wide(b.value))), a.valid && b.valid};
}

template <class T> DFCUDA_FN Nullable<T> add(Nullable<T> a, Nullable<T> b) {
  return wrapping(a, b, [](auto x, auto y) { return x + y; });
}
template <class T> DFCUDA_FN Nullable<T> subtract(Nullable<T> a, Nullable<T> b) {
  return wrapping(a, b, [](auto x, auto y) { return x - y; });
}
template <class T> DFCUDA_FN Nullable<T> multiply(Nullable<T> a, Nullable<T> b) {
  return wrapping(a, b, [](auto x, auto y) { return x * y; });
}

// These three fail where the plain ones wrap. They take integers of up to 64 bits.
template <class T> DFCUDA_FN Nullable<T> checked_add(Status* status, Nullable<T> a, Nullable<T> b) {
  return narrow<T>(status, add(convert<i128>(a), convert<i128>(b)));
}
template <class T>
DFCUDA_FN Nullable<T> checked_subtract(Status* status, Nullable<T> a, Nullable<T> b) {
  return narrow<T>(status, subtract(convert<i128>(a), convert<i128>(b)));
}
// A product of two u64 that wraps an i128 is negative, and so fails too.
template <class T>
DFCUDA_FN Nullable<T> checked_multiply(Status* status, Nullable<T> a, Nullable<T> b) {
  return narrow<T>(status, multiply(convert<i128>(a), convert<i128>(b)));
}

template <class T> DFCUDA_FN Nullable<T> negate(Nullable<T> x) {
  if constexpr (is_float<T>)
    return {from_bits<T>(to_bits(x.value) ^ sign_bit<T>()), x.valid};
  else
    return subtract(some(T(0)), x);
}

// The least signed integer fails. An i128 is a decimal, which wraps.
template <class T> DFCUDA_FN Nullable<T> absolute(Status* status, Nullable<T> x) {
  if (is_among<T, i8, i16, i32, i64> && x.valid && x.value == lowest<T>())
    return fail<T>(status, "absolute");
  return is_signed<T> && (to_bits(x.value) & sign_bit<T>()) ? negate(x) : x;
}

template <class T> DFCUDA_FN Nullable<T> divide(Status* status, Nullable<T> a, Nullable<T> b) {
  if constexpr (is_float<T>) {
    return wrapping(a, b, [](T x, T y) { return x / y; });
  } else {
    if (!a.valid || !b.valid)
      return null<T>();
    if (b.value == 0)
      return fail<T>(status, ERROR_DIVIDE_BY_ZERO);
    if (is_signed<T> && a.value == lowest<T>() && b.value == T(-1))
      return fail<T>(status, ERROR_OVERFLOW);
    return some(T(a.value / b.value));
  }
}

template <class T> DFCUDA_FN Nullable<T> modulo(Status* status, Nullable<T> a, Nullable<T> b) {
  if constexpr (is_float<T>) {
    return wrapping(a, b, [](T x, T y) { return T(fmod(f64(x), f64(y))); });
  } else {
    if (!a.valid || !b.valid)
      return null<T>();
    if (b.value == 0)
      return fail<T>(status, ERROR_DIVIDE_BY_ZERO);
    return some(is_signed<T> && b.value == T(-1) ? T(0) : T(a.value % b.value));
  }
}

// These four round down. The divisor is positive, and never NULL.
template <class T> DFCUDA_FN T floor_quotient(T a, T b) {
  const T quotient = a / b;
  return quotient - (quotient * b > a);
}
DFCUDA_FN i64 floor_remainder(i64 a, i64 b) { return a % b + (a % b < 0 ? b : 0); }

template <class T> DFCUDA_FN Nullable<T> floor_divide(Nullable<T> a, Nullable<T> b) {
  return {floor_quotient(a.value, b.value), a.valid};
}
template <class> DFCUDA_FN Nullable<i64> floor_modulo(Nullable<i64> a, Nullable<i64> b) {
  return {floor_remainder(a.value, b.value), a.valid};
}

} // namespace dfcuda::sql
