// Reads the input of a bulk call.
//
// A source that includes a header from this folder first declares `Table`, a one-lane View whose
// reduction does not depend on order.
#pragma once

#include "dfcuda/bulk/args.cuh"
#include "dfcuda/table/overflow.cuh"

namespace dfcuda {

using Key = Table::Key;
using Value = Table::Value;
using Pair = Table::Slot;

constexpr u32 VECTOR_PAIRS = VECTOR_BYTES / sizeof(Pair);
struct alignas(VECTOR_BYTES) Vector {
  Pair pairs[VECTOR_PAIRS];

  static DFCUDA_FN Vector vacant() {
    Vector vector;
    DFCUDA_UNROLL
    for (Pair& pair : vector.pairs)
      pair = Pair::vacant();
    return vector;
  }
};

// The whole block makes this call.
DFCUDA_FN void fill_vectors(void* to, u32 count, Vector vector) {
  DFCUDA_NO_UNROLL
  for (u32 index = thread_rank(); index < count; index += BULK_THREADS)
    static_cast<Vector*>(to)[index] = vector;
}

DFCUDA_FN bool has_row(const Pairs& pairs, u64 row) {
  return row < pairs.count && (!pairs.validity || pairs.validity[row]);
}

DFCUDA_FN Pair pair_at(const Pairs& pairs, u64 row) {
  return Pair::of(load_once(static_cast<const Key*>(pairs.keys) + row),
                  pairs.values ? load_once(static_cast<const Value*>(pairs.values) + row)
                               : Value(pairs.first_value + row * pairs.value_step));
}

// `index` counts from the first partition that is there.
DFCUDA_FN Pair* pairs_of(const Partitions& partitions, u32 index) {
  const u32 split = u32(partitions.split);
  return static_cast<Pair*>(index < split ? partitions.pairs : partitions.more_pairs) +
         u64(index < split ? index : index - split) * u32(partitions.capacity);
}

DFCUDA_FN u32 size_of(const Partitions& partitions, u32 index) {
  return lesser(partitions.counts[index], u32(partitions.capacity));
}

// Shared memory's only native add is of 32 bits. The value is whole once all adds are done.
DFCUDA_FN void apply_in_shared_memory(Pair* slot, Value value) {
  if constexpr (is_same<Table::Reduction, Completed<Sum<Value>>> && is_integer<Value> &&
                sizeof(Value) == 8) {
    u32* halves = reinterpret_cast<u32*>(slot->value_address());
    const u32 low = u32(to_bits(value));
    if (const u32 high = u32(u64(to_bits(value)) >> 32) + (fetch_add(halves, low) + low < low))
      fetch_add(halves + 1, high);
  } else {
    Table::Reduction::apply(slot->value_address(), value);
  }
}

// The pairs that one thread of a block of BULK_THREADS holds in registers. All are loaded before
// any is used.
template <u32 COUNT> struct ThreadPairs {
  static constexpr u32 SPAN = COUNT * BULK_THREADS, ALL = (1 << COUNT) - 1;

  // One that was never present is vacant.
  Pair pairs[COUNT];
  u32 present = 0;

  ThreadPairs() = default;

  // The block takes SPAN rows from `first` on.
  DFCUDA_FN ThreadPairs(const Pairs& input, u64 first) {
    const u64 own = first + thread_rank();
    const auto read = [&](Pair& pair, u32 i) { pair = pair_at(input, own + i * BULK_THREADS); };
    // The same reads, in the usual case with nothing left to test.
    if (first + SPAN <= input.count && !input.validity && input.values) {
      present = ALL;
      for_each(read);
      return;
    }
    DFCUDA_UNROLL
    for (u32 i = 0; i < COUNT; ++i) {
      present |= u32(has_row(input, own + i * BULK_THREADS)) << i;
      pairs[i] = Pair::vacant();
    }
    for_each(read);
  }

  // Takes those of the first SPAN slots that have a key. `count` slots are whole vectors.
  DFCUDA_FN ThreadPairs(const Pair* input, u32 count) {
    const Vector* vectors = reinterpret_cast<const Vector*>(input) + thread_rank();
    DFCUDA_UNROLL
    for (u32 i = 0; i < COUNT / VECTOR_PAIRS; ++i) {
      const bool exists = (i * BULK_THREADS + thread_rank()) * VECTOR_PAIRS < count;
      const Vector vector = exists ? vectors[i * BULK_THREADS] : Vector::vacant();
      DFCUDA_UNROLL
      for (u32 half = 0; half < VECTOR_PAIRS; ++half)
        pairs[i * VECTOR_PAIRS + half] = vector.pairs[half];
    }
    DFCUDA_UNROLL
    for (u32 i = 0; i < COUNT; ++i)
      present |= u32(pairs[i].has_key()) << i;
  }

  DFCUDA_FN bool has(u32 i) const { return present >> i & 1; }

  // Calls body(pair, i) even for those that are absent. With no branch, the calls' work overlaps.
  template <class Body> DFCUDA_FN void for_all(Body body) {
    DFCUDA_UNROLL
    for (u32 i = 0; i < COUNT; ++i)
      body(pairs[i], i);
  }

  // Calls keeps(pair, i) for each pair, and lets go of those for which it is false.
  template <class Keeps> DFCUDA_FN void retain(Keeps keeps) {
    DFCUDA_UNROLL
    for (u32 i = 0; i < COUNT; ++i)
      if (has(i) && !keeps(pairs[i], i))
        present &= ~(1 << i);
  }

  // Lets go of some pair, and returns it.
  DFCUDA_FN Pair pop() {
    Pair first;
    DFCUDA_UNROLL
    for (u32 i = COUNT; i-- > 0;)
      if (has(i))
        first = pairs[i];
    present &= present - 1;
    return first;
  }

  template <class Body> DFCUDA_FN void for_each(Body body) {
    retain([&](Pair& pair, u32 i) { return body(pair, i), true; });
  }
};

} // namespace dfcuda
