// The reductions that only SQL's aggregates need, and the functions that feed and read them.
#pragma once

#include "dfcuda/reduction.cuh"
#include "dfcuda/sql/compare.cuh"

namespace dfcuda::sql {

// Bits that are already set cost only a read. A bitwise AND is this reduction on inverted bits.
struct BitOr {
  using Value = u64;
  static DFCUDA_FN u64 identity() { return 0; }
  static DFCUDA_FN u64 merge(u64 held, u64 incoming) { return held | incoming; }
  static DFCUDA_FN void apply(u64* at, u64 incoming) {
    update(at, [&](u64 held) { return held | incoming; });
  }
};

struct BitXor : BitOr {
  static DFCUDA_FN u64 merge(u64 held, u64 incoming) { return held ^ incoming; }
  static DFCUDA_FN void apply(u64* at, u64 incoming) { fetch_xor(at, incoming); }
};

template <class T> DFCUDA_FN Nullable<T> invert_bits(Nullable<T> x) {
  return {T(~x.value), x.valid};
}

// Negative if `shared`, which is read past L1, comes before `own`, and positive if after.
DFCUDA_CALLED_FN int compare_fresh(Text shared, Text own) {
  for (u64 i = 0; i < shared.length && i < own.length; ++i)
    if (const int order = load_relaxed(shared.bytes + i) - own.bytes[i]; order != 0)
      return order;
  return (shared.length > own.length) - (shared.length < own.length);
}

template <bool LEAST> struct TextExtreme {
  using Value = Text;
  static DFCUDA_FN Text identity() { return {nullptr, NONE}; }
  static DFCUDA_FN Text merge(Text held, Text incoming) {
    if (held.length == NONE || incoming.length == NONE)
      return held.length == NONE ? incoming : held;
    return (LEAST ? before(incoming, held) : before(held, incoming)) ? incoming : held;
  }
  // Either string may have been made during this launch, on another multiprocessor than reads it.
  static DFCUDA_FN void apply(Text* at, Text incoming) {
    if (incoming.length == NONE)
      return;
    update(at, [&](Text held) {
      const int order = held.length == NONE ? (LEAST ? 1 : -1) : compare_fresh(held, incoming);
      return (LEAST ? order > 0 : order < 0) ? (fence(), incoming) : held;
    });
  }

private:
  static constexpr u64 NONE = ~u64(0);
};

// For the first or last row's value, each 8-byte half of it is tagged with the row's number in the
// high bits, and reduced by Min or Max. Every half of every value then comes from the same row.
template <class T> DFCUDA_FN Nullable<i128> tag(Nullable<u64> row, Nullable<T> x, u32 shift) {
  const u64 half = x.valid ? u64(u128(to_bits(x.value)) >> shift) : 0;
  return {i128(u128(2 * row.value + x.valid) << 64 | half), row.valid};
}
template <class, class T> DFCUDA_FN Nullable<i128> tag_low(Nullable<u64> row, Nullable<T> x) {
  return tag(row, x, 0);
}
template <class, class T> DFCUDA_FN Nullable<i128> tag_high(Nullable<u64> row, Nullable<T> x) {
  return tag(row, x, 64);
}

template <class T> DFCUDA_FN Nullable<T> untag(Nullable<i128> low, Nullable<i128> high = {}) {
  return {from_bits<T>(u128(high.value) << 64 | u64(low.value)), (low.value >> 64 & 1) != 0};
}

} // namespace dfcuda::sql
