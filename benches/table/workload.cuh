// The keys and values that both tables are given, and the right answers.
#pragma once

#include "dfcuda/hash.cuh"

namespace workload {

using dfcuda::u32;
using dfcuda::u64;

// Distinct for distinct numbers below 2^30, and never all ones, which cuCollections reserves. The
// steps are bijections that have nothing in common with either table's hash.
template <class Key> __device__ Key key(u64 number) {
  constexpr int BITS = 8 * sizeof(Key) - 1;
  constexpr Key MASK = ~Key(0) >> 1;
  Key x = Key(number);
  for (int round = 0; round < 3; ++round) {
    x = (x * Key(0xd1342543de82ef95ull) + 1) & MASK;
    x ^= x >> BITS / 2;
  }
  return x;
}

// With `groups` a power of two, each group gets the same number of rows, in a scattered order.
__device__ inline u64 group(u64 row, u64 rows, u64 groups) {
  for (int round = 0; round < 3; ++round) {
    row = (row * 0x2545f4914f6cdd1dull + 1) & (rows - 1);
    row ^= row >> 13;
  }
  return row & (groups - 1);
}

// A key's value in every row that has it.
template <class Key> __device__ Key value(Key key) { return key % 31 + 1; }

// Row i has key number first + i, or with `groups`, its group's.
template <class Key>
__device__ void generate(Key* keys, Key* values, u64 rows, u64 first, u64 groups) {
  dfcuda::for_each_index(rows, [&](u64 row) {
    keys[row] = key<Key>(groups ? group(row, rows, groups) : first + row);
    values[row] = value(keys[row]);
  });
}

// The keys below `count` once each, in another order than they were inserted in.
template <class Key> __device__ void shuffle(Key* keys, u64 count) {
  dfcuda::for_each_index(count, [&](u64 row) { keys[row] = key<Key>(row * 1000000007 % count); });
}

// Each key must have the sum of `copies` rows, or be absent if that is 0.
template <class Key, class IsFound>
__device__ void check(const Key* keys, const Key* values, IsFound is_found, u64 rows, u64 copies,
                      u64* wrong) {
  dfcuda::for_each_index(rows, [&](u64 row) {
    const bool right =
        copies ? is_found(row) && values[row] == Key(copies * value(keys[row])) : !is_found(row);
    if (!right)
      atomicAdd(wrong, 1ull);
  });
}

} // namespace workload
