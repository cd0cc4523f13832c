// A total order on numbers. Floats follow IEEE 754 totalOrder: -NaN < -inf < -0 < 0 < inf < NaN.
#pragma once

#include "dfcuda/platform.cuh"

namespace dfcuda {

template <class T> DFCUDA_FN Bits<T> sign_bit() { return Bits<T>(1) << (8 * sizeof(T) - 1); }

template <class T> DFCUDA_FN T highest() {
  return from_bits<T>(is_signed<T> ? ~sign_bit<T>() : ~Bits<T>(0));
}

template <class T> DFCUDA_FN T lowest() {
  if constexpr (is_float<T>)
    return from_bits<T>(~Bits<T>(0));
  else
    return from_bits<T>(is_signed<T> ? sign_bit<T>() : 0);
}

template <class T> DFCUDA_FN bool precedes(T a, T b) {
  if constexpr (is_float<T>) {
    const auto rank = [](Bits<T> bits) {
      return bits & sign_bit<T>() ? ~bits : bits | sign_bit<T>();
    };
    return rank(to_bits(a)) < rank(to_bits(b));
  } else {
    return a < b;
  }
}

} // namespace dfcuda
