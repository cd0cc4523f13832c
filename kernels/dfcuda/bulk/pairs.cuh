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

DFCUDA_FN bool has_row(const Pairs& pairs, u64 row) {
  return row < pairs.count && (!pairs.validity || pairs.validity[row]);
}

DFCUDA_FN Pair pair_at(const Pairs& pairs, u64 row) {
  return Pair::of(load_once(static_cast<const Key*>(pairs.keys) + row),
                  pairs.values ? load_once(static_cast<const Value*>(pairs.values) + row)
                               : Value(pairs.first_value + row * pairs.value_step));
}

// The pairs that one thread of a block of BULK_THREADS holds in registers. All are loaded before
// any is used.
template <u32 COUNT> struct ThreadPairs {
  static constexpr u32 SPAN = COUNT * BULK_THREADS, ALL = (1 << COUNT) - 1;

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
    for (u32 i = 0; i < COUNT; ++i)
      present |= u32(has_row(input, own + i * BULK_THREADS)) << i;
    for_each(read);
  }

  DFCUDA_FN ThreadPairs(const Pair* input, u32 count) {
    const u32 rounds = (count + BULK_THREADS - 1 - thread_rank()) / BULK_THREADS;
    present = (1 << lesser(rounds, COUNT)) - 1;
    for_each([&](Pair& pair, u32 i) { pair = (input + thread_rank())[i * BULK_THREADS]; });
  }

  // Calls keeps(pair, i) for each pair, and lets go of those for which it is false.
  template <class Keeps> DFCUDA_FN void retain(Keeps keeps) {
    DFCUDA_UNROLL
    for (u32 i = 0; i < COUNT; ++i)
      if (present >> i & 1 && !keeps(pairs[i], i))
        present &= ~(1 << i);
  }

  // Lets go of some pair, and returns it.
  DFCUDA_FN Pair pop() {
    Pair first;
    DFCUDA_UNROLL
    for (u32 i = COUNT; i-- > 0;)
      if (present >> i & 1)
        first = pairs[i];
    present &= present - 1;
    return first;
  }

  template <class Body> DFCUDA_FN void for_each(Body body) {
    retain([&](Pair& pair, u32 i) { return body(pair, i), true; });
  }
};

} // namespace dfcuda
