// A slot, and what a table's operations report.
#pragma once

#include "dfcuda/atomic.cuh"

namespace dfcuda {

// A key and a value, changed together by one compare-and-swap.
template <class K, class V, u64 EMPTY = ~u64(0)>
struct alignas(sizeof(K) + sizeof(V) > 8 ? 16 : 8) Slot {
  using Half = Unsigned<(sizeof(K) + sizeof(V) > 8 ? 8 : 4)>;
  static constexpr Half MARKER = Half(EMPTY);

  Half key_bits;
  Half value_bits;

  static DFCUDA_HOST_FN Slot of(K key, V value) { return {to_bits(key), to_bits(value)}; }
  static DFCUDA_FN Slot vacant() { return {MARKER, ~Half(0)}; }
  // What an erased key leaves. It remembers the key's home, so probes treat it as they did the key.
  static DFCUDA_FN Slot tombstone(u32 home) { return {MARKER, home}; }

  DFCUDA_HOST_FN bool has_key() const { return key_bits != MARKER; }
  DFCUDA_FN bool is_vacant() const { return !has_key() && value_bits == ~Half(0); }
  DFCUDA_HOST_FN K key() const { return from_bits<K>(key_bits); }
  DFCUDA_HOST_FN V value() const { return from_bits<V>(value_bits); }
  DFCUDA_FN V* value_address() { return reinterpret_cast<V*>(&value_bits); }
};

// A slot's address, or null, with what it held when it was read.
template <class Slot> struct Found {
  Slot* at;
  Slot seen;
};

enum class Outcome { Merged, Filled, HandedBack };

template <class Slot> struct [[nodiscard]] Insertion {
  Outcome outcome;
  // After HandedBack: the pair that is not in the table. It may be another key's.
  Slot pair;

  DFCUDA_FN bool handed_back() const { return outcome == Outcome::HandedBack; }
};

constexpr u64 NO_INDEX = ~u64(0);

template <class V> struct Lookup {
  // The key's slot, or NO_INDEX. Under the linear policy it lasts.
  u64 index;
  V value;

  DFCUDA_FN explicit operator bool() const { return index != NO_INDEX; }
};

template <class V> struct [[nodiscard]] Placement : Lookup<V> {
  // Whether the key was there already. `value` is then the one it has, not the one offered.
  bool existed;
};

// Pass one of these to an operation, and it counts the buckets read and the swaps tried and lost.
struct Counters {
  u64 probes = 0, swaps = 0, lost_swaps = 0;

  DFCUDA_FN void probed() { ++probes; }
  DFCUDA_FN void swapped(bool won) { ++swaps, lost_swaps += !won; }
  // Asked before an insert takes a slot for its key. A refused pair is handed back.
  DFCUDA_FN bool admits_key() { return true; }
};

struct NoCounters {
  DFCUDA_FN void probed() {}
  DFCUDA_FN void swapped(bool) {}
  DFCUDA_FN bool admits_key() { return true; }
};

} // namespace dfcuda
