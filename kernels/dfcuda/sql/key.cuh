// Hashes join and group keys of any number of columns to 32 bits. Whole keys are compared after.
#pragma once

#include "dfcuda/hash.cuh"
#include "dfcuda/sql/compare.cuh"

namespace dfcuda::sql {

template <class T> DFCUDA_FN u64 digest(T x) {
  const u128 bits = to_bits(fold_zero(x));
  return u64(bits) ^ u64(bits >> 64) * 0x9e3779b97f4a7c15ull;
}

// FNV-1a.
DFCUDA_CALLED_FN u64 digest(Text text) {
  u64 state = 0xcbf29ce484222325ull;
  for (u64 i = 0; i < text.length; ++i)
    state = (state ^ text.bytes[i]) * 0x100000001b3ull;
  return state;
}

// NULL hashes like any other value.
template <class, class... T> DFCUDA_FN Nullable<u32> hash_with_nulls(Nullable<T>... key) {
  u64 state = 0;
  ((state = mix(state + (key.valid ? digest(key.value) : 0x2545f4914f6cdd1dull))), ...);
#ifdef DFCUDA_COLLIDING_HASHES
  state %= 3;
#endif
  return some(u32(state));
}

// NULL if any column is, since such a key matches nothing.
template <class, class... T> DFCUDA_FN Nullable<u32> hash(Nullable<T>... key) {
  return {hash_with_nulls<u32>(key...).value, (key.valid && ...)};
}

} // namespace dfcuda::sql
