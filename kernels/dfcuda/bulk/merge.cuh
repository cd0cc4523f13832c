// Merges combined pairs into the table. So a hot key never has threads fight over a slot that may
// move, and the host learns how many keys come before any does.
#pragma once

#include "dfcuda/bulk/combine.cuh"

namespace dfcuda {

template <class Body> DFCUDA_FN void for_each_combined(const MergeArgs& args, Body body) {
  const Combined combined(args.combined);
  for_each_index(combined.slot_count(), [&](u64 index) {
    combined.visit_slot(index, [&](Key key, Value value) {
      body(Pair::of(key, value), combined.buckets.at(index));
    });
  });
}

// Counts in `filled` the keys that merging would add.
DFCUDA_KERNEL(count_new, MergeArgs) {
  const Table table(args.table);
  u64 absent = 0;
  for_each_combined(args, [&](Pair pair, Pair*) { absent += !table.get(pair.key()); });
  Sum<u64>::apply(&args.changes->filled, absent);
}

// Takes out the keys that the table has. While keys move, it cannot tell an old value from a new.
DFCUDA_KERNEL(resolve_present, MergeArgs) {
  const Table table(args.table);
  for_each_combined(args, [&](Pair pair, Pair* slot) {
    if (const Found<Pair> found = table.find<Loads::Plain>(pair.key()); found.at) {
      if (args.overwrites)
        *found.at->value_address() = pair.value();
      *slot = Pair::vacant();
    }
  });
}

// The table can hold every new key.
DFCUDA_KERNEL(merge, MergeArgs) {
  const Table table(args.table);
  u32 filled = 0;
  for_each_combined(args, [&](Pair pair, Pair*) {
    auto [outcome, handed_back] = table.reinsert(pair);
    if (outcome == Outcome::HandedBack)
      outcome = insert_past_cap(table, handed_back, args.changes);
    filled += outcome == Outcome::Filled;
  });
  Sum<u64>::apply(&args.changes->filled, u64(filled));
}

} // namespace dfcuda
