// Atomic access to any type of up to 16 bytes.
#pragma once

#include "dfcuda/platform.cuh"

namespace dfcuda {

// Without the instruction, writers take a lock chosen by address. Readers need none: an aligned
// 16-byte access is one transaction. The locks belong to a module, so two modules must not
// write to one table at the same time.
constexpr u64 SWAP_LOCKS = 1 << 14;
[[maybe_unused]] DFCUDA_GLOBAL u32 swap_locks[SWAP_LOCKS];

#ifndef DFCUDA_HAS_CAS128
DFCUDA_FN u128 swap_word(u128* at, u128 expected, u128 desired) {
  u32* lock = &swap_locks[reinterpret_cast<u64>(at) / sizeof(u128) % SWAP_LOCKS];
  while (swap_word(lock, 0u, 1u) != 0) {
    // A swap that is already lost need not queue.
    if (const u128 seen = load_word(at); seen != expected)
      return seen;
    pause();
  }
  fence();
  const u128 seen = load_word(at);
  if (seen == expected)
    store_word(at, desired);
  fence();
  store_word(lock, 0u);
  return seen;
}
#endif

// Reads what other threads of this launch may have written.
template <class T> DFCUDA_FN T load_fresh(const T* at) {
  return bit_cast<T>(load_word(reinterpret_cast<const Bits<T>*>(at)));
}

// Compares bits, and returns what was there before.
template <class T> DFCUDA_FN T compare_and_swap(T* at, T expected, T desired) {
  return bit_cast<T>(
      swap_word(reinterpret_cast<Bits<T>*>(at), to_bits(expected), to_bits(desired)));
}

template <class T> DFCUDA_FN bool same_bits(T a, T b) { return to_bits(a) == to_bits(b); }

// Replaces *at by change(*at). Writes nothing when nothing changes, so a settled value is cheap.
template <class T, class Change> DFCUDA_FN void update(T* at, Change change) {
  for (T seen = load_fresh(at);;) {
    const T changed = change(seen);
    if (same_bits(changed, seen))
      return;
    const T before = compare_and_swap(at, seen, changed);
    if (same_bits(before, seen))
      return;
    seen = before;
  }
}

} // namespace dfcuda
