// Which numbers of buckets a table may have, and how a hash picks one without a division.
//
// round_up(n) is the least allowed number from n on. reduce(hash, extent) is below the number of
// buckets, which fits the hash's type: u32 or u64.
#pragma once

#include "dfcuda/platform.cuh"
#include "dfcuda/table/args.cuh"

namespace dfcuda {

DFCUDA_CONSTEXPR Extent extent_of(u64 buckets) { return {buckets, ~u64(0) / buckets}; }

template <class Word> DFCUDA_FN Word multiply_high(Word a, Word b) {
  return Word(Unsigned<2 * sizeof(Word)>(a) * b >> 8 * sizeof(Word));
}

// Scales the hash, so it uses the high bits.
struct AnySize {
  static DFCUDA_CONSTEXPR u64 round_up(u64 buckets) { return buckets; }

  template <class Word> static DFCUDA_FN Word reduce(Word hash, Extent extent) {
    return multiply_high(hash, Word(extent.buckets));
  }
};

// hash % buckets, which uses the low bits.
struct PowerOfTwo {
  static DFCUDA_CONSTEXPR u64 round_up(u64 buckets) {
    u64 power = 1;
    while (power < buckets)
      power *= 2;
    return power;
  }

  template <class Word> static DFCUDA_FN Word reduce(Word hash, Extent extent) {
    return hash & Word(extent.buckets - 1);
  }
};

// hash % buckets, which uses all bits.
struct Prime {
  static DFCUDA_CONSTEXPR u64 round_up(u64 buckets) {
    u64 candidate = greater(buckets, u64(2));
    for (u64 divisor = 2; divisor * divisor <= candidate;) {
      const bool divides = candidate % divisor == 0;
      candidate += divides;
      divisor = divides ? 2 : divisor + 1;
    }
    return candidate;
  }

  // Barrett's reduction: the estimated quotient is right, or one too low.
  template <class Word> static DFCUDA_FN Word reduce(Word hash, Extent extent) {
    const Word buckets = Word(extent.buckets);
    const Word reciprocal = Word(extent.reciprocal >> (64 - 8 * sizeof(Word)));
    const Word rest = hash - multiply_high(hash, reciprocal) * buckets;
    return rest >= buckets ? rest - buckets : rest;
  }
};

} // namespace dfcuda
