// Finds and merges equal keys among the pairs that a block holds.
#pragma once

#include "dfcuda/bulk/pairs.cuh"

namespace dfcuda {

// A Bloom filter of one hash, in shared memory that starts as zeros.
struct RepeatFilter {
  static constexpr u32 WORDS = FILTER_BYTES * BULK_THREADS / sizeof(u32);

  u32* words;

  // Whether the key's bit was set already. A vacant pair sets none, and needs no branch.
  DFCUDA_FN bool add(Pair pair) const {
    const u32 hash = u32(u64(pair.key_bits) >> 32 ^ pair.key_bits) * 0x9e3779b1u;
    const u32 word = pair.has_key() ? multiply_high(hash, WORDS) : Warp::rank();
    const u32 mask = u32(pair.has_key()) << (hash >> 16) % 32;
    return fetch_or(&words[word], mask) & mask;
  }
};

// Leaves one pair for each key, and the others vacant. In each round, a hash of its key picks a
// pair's cell, and one of the pairs there wins it. Those with the winner's key merge into it, and
// the rest try again with another hash. `copies` has room for all pairs.
template <u32 CELLS, u32 COUNT>
DFCUDA_FN void merge_repeats(ThreadPairs<COUNT>& held, Pair* copies, u16* cells) {
  const auto index = [](u32 i) { return i * BULK_THREADS + thread_rank(); };
  held.for_all([&](Pair pair, u32 i) { copies[index(i)] = pair; });

  auto factor = Pair::Half(0x9e3779b97f4a7c15);
  const auto cell = [&](Pair pair) {
    return cells + multiply_high(u32(pair.key_bits * factor >> (8 * sizeof(factor) - 32)), CELLS);
  };
  DFCUDA_NO_UNROLL
  do {
    held.for_each([&](Pair pair, u32 i) { *cell(pair) = u16(index(i)); });
    block_barrier();
    held.retain([&](Pair& pair, u32 i) {
      const u32 winner = *cell(pair);
      if (copies[winner].key_bits != pair.key_bits)
        return true;
      if (winner != index(i)) {
        apply_in_shared_memory(copies + winner, pair.value());
        pair.key_bits = Pair::MARKER;
      }
      return false;
    });
    factor = mix(factor) | 1;
  } while (block_any(held.present));

  held.for_all([&](Pair& pair, u32 i) { pair.value_bits = copies[index(i)].value_bits; });
  block_barrier();
}

} // namespace dfcuda
