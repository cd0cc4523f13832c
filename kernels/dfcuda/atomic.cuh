// Atomic access to any type of up to 16 bytes.
#pragma once

#include "dfcuda/platform.cuh"

namespace dfcuda {

// Where an instruction for 16 bytes is lacking, a sequence lock chosen by address stands in: a
// count that is odd during a write. The locks belong to a module, so it must be a table's only
// writer.
constexpr u64 SWAP_LOCKS = 1 << 14;
[[maybe_unused]] DFCUDA_GLOBAL u32 swap_locks[SWAP_LOCKS];

DFCUDA_FN u32* lock_for(const u128* at) {
  return &swap_locks[reinterpret_cast<u64>(at) / sizeof(u128) % SWAP_LOCKS];
}

#ifndef DFCUDA_HAS_LOAD128
DFCUDA_FN u128 load_word(const u128* at) {
  for (const u32* lock = lock_for(at);; pause()) {
    const u32 count = load_word(lock);
    fence();
    const u128 seen = load_halves(at);
    fence();
    if (count % 2 == 0 && load_word(lock) == count)
      return seen;
  }
}

// Under the lock. A slot's key goes last, since a thread that sees it may change the value.
DFCUDA_FN void store_word(u128* at, u128 word) {
  store_word(reinterpret_cast<u64*>(at) + 1, u64(word >> 64));
  fence();
  store_word(reinterpret_cast<u64*>(at), u64(word));
}
#endif

#ifndef DFCUDA_HAS_CAS128
DFCUDA_FN u128 swap_word(u128* at, u128 expected, u128 desired) {
  u32* lock = lock_for(at);
  u32 count;
  while ((count = fetch_or(lock, 1u)) % 2 != 0) {
    // A swap that is already lost need not queue.
    if (const u128 seen = load_word(at); seen != expected)
      return seen;
    pause();
  }
  fence();
  const u128 seen = load_halves(at);
  if (seen == expected)
    store_word(at, desired);
  fence();
  store_word(lock, count + 2);
  return seen;
}
#endif

// Reads what other threads of this launch may have written.
template <class T> DFCUDA_FN T load_relaxed(const T* at) {
  return bit_cast<T>(load_word(reinterpret_cast<const Bits<T>*>(at)));
}

// The same, but each 8 bytes may be from another moment. That never needs a lock.
template <class T> DFCUDA_FN T load_fresh_in_parts(const T* at) {
  if constexpr (sizeof(T) == 16)
    return bit_cast<T>(load_halves(reinterpret_cast<const u128*>(at)));
  else
    return load_relaxed(at);
}

// Compares bits, and returns what was there before.
template <class T> DFCUDA_FN T compare_and_swap(T* at, T expected, T desired) {
  return bit_cast<T>(
      swap_word(reinterpret_cast<Bits<T>*>(at), to_bits(expected), to_bits(desired)));
}

template <class T> DFCUDA_FN bool same_bits(T a, T b) { return to_bits(a) == to_bits(b); }

// Replaces *at by change(*at). Writes nothing when nothing changes, so a settled value is cheap.
template <class T, class Change> DFCUDA_FN void update(T* at, Change change) {
  for (T seen = load_relaxed(at);;) {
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
