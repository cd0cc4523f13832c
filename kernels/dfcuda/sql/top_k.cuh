// Finds a rank that at least k rows do not exceed. Rows are dealt into many more than k buckets,
// and the k-th least of the buckets' least ranks is such a rank, and close to the best.
#pragma once

#include "dfcuda/reduction.cuh"
#include "dfcuda/sql/compare.cuh"

namespace dfcuda::sql {

// A word that is no greater for a value that sorts earlier.
template <class T> DFCUDA_FN u64 ordinal(T x) {
  if constexpr (is_same<T, Text>) {
    u64 prefix = 0;
    for (u32 i = 0; i < sizeof(prefix); ++i)
      prefix = prefix << 8 | (i < x.length ? x.bytes[i] : 0);
    return prefix;
  } else if constexpr (is_float<T>) {
    const Bits<T> bits = to_bits(fold_zero(x));
    return Bits<T>(bits & sign_bit<T>() ? ~bits : bits | sign_bit<T>());
  } else if constexpr (is_signed<T>) {
    return u64(lesser(greater(i128(x), i128(lowest<i64>())), i128(highest<i64>()))) ^
           sign_bit<u64>();
  } else {
    return x;
  }
}

template <class, class T> DFCUDA_FN Nullable<u64> ordinal_of(Nullable<T> x) {
  return x.valid ? some(ordinal(x.value)) : null<u64>();
}

template <class>
DFCUDA_FN void record_rank(u8* minima, Nullable<u32> buckets, Nullable<u32> row,
                           Nullable<u64> rank) {
  Min<u64>::apply(reinterpret_cast<u64*>(minima) + (row.value & (buckets.value - 1)), rank.value);
}

// Called for each bucket.
template <class>
DFCUDA_FN void raise_threshold(u8* threshold, const u8* minima, Nullable<u32> buckets,
                               Nullable<u32> bucket, Nullable<u32> k) {
  const u64 own = element<u64>(minima, bucket.value);
  u32 earlier = 0;
  for (u32 other = 0; other < buckets.value; ++other)
    earlier += element<u64>(minima, other) < own;
  if (earlier < k.value)
    Max<u64>::apply(reinterpret_cast<u64*>(threshold), own);
}

} // namespace dfcuda::sql
