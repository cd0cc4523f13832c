// The kernels behind the Rust table. The including source first declares `Table`, a View.
#pragma once

#include "dfcuda/table/pairs.cuh"

namespace dfcuda {

// With ONLY_KEYS, each key gets the value 0 and existing sums stay as they are.
template <bool ONLY_KEYS> DFCUDA_FN void insert_all(const InsertArgs& args) {
  const Table table(args.table);
  u64 filled = 0;
  for_each_pair<Table>(args.pairs, [&](u64, Table::Key key, Table::Value value) {
    const auto insertion = table.insert(key, ONLY_KEYS ? 0 : value);
    filled += insertion.outcome == Outcome::Filled;
    if (insertion.outcome == Outcome::HandedBack)
      static_cast<Table::Slot*>(args.handed_back)[fetch_add(&args.counts->handed_back, u64(1))] =
          insertion.homeless;
  });
  Sum<u64>::apply(&args.counts->filled, filled);
}

DFCUDA_KERNEL(insert_pairs, InsertArgs) { insert_all<false>(args); }

DFCUDA_KERNEL(insert_keys, InsertArgs) { insert_all<true>(args); }

// After insert_keys the keys are frozen, so a hot one takes native atomics, not a storm of swaps.
DFCUDA_KERNEL(apply_values, InsertArgs) {
  const Table table(args.table);
  for_each_pair<Table>(args.pairs, [&](u64, Table::Key key, Table::Value value) {
    Table::Reduction::apply(table.find(key).at->value_address(), value);
  });
}

// Replace keeps the last value in input order: reduce on the row number, then let that row write.
DFCUDA_KERNEL(elect_last, InsertArgs) {
  const Table table(args.table);
  for_each_pair<Table>(args.pairs, [&](u64 index, Table::Key key, Table::Value) {
    Max<u32>::apply(&args.last_writer[table.index_of(table.find(key).at)], u32(index));
  });
}

DFCUDA_KERNEL(write_last, InsertArgs) {
  const Table table(args.table);
  for_each_pair<Table>(args.pairs, [&](u64 index, Table::Key key, Table::Value value) {
    Table::Slot* slot = table.find(key).at;
    if (args.last_writer[table.index_of(slot)] == index)
      *slot->value_address() = value;
  });
}

// The next two run with free slots and no probe cap, so they hand nothing back.
DFCUDA_KERNEL(absorb, MoveArgs) {
  const Table table(args.table);
  for_each_index(args.count, [&](u64 index) {
    const Table::Slot pair = static_cast<const Table::Slot*>(args.slots)[index];
    if (table.insert(pair.key(), pair.value()).outcome == Outcome::Filled)
      fetch_add(&args.counts->filled, u64(1));
  });
}

// `slots` is a smaller table, its spare slot last.
DFCUDA_KERNEL(rehash, MoveArgs) {
  const Table table(args.table);
  for_each_index(args.count, [&](u64 index) {
    const Table::Slot entry = static_cast<const Table::Slot*>(args.slots)[index];
    if (index + 1 == args.count)
      *table.buckets.spare() = entry;
    else if (!entry.empty())
      (void)Table::Policy::insert_distinct<Table::Reduction>(table.buckets, entry);
  });
}

DFCUDA_KERNEL(lookup, LookupArgs) {
  const Table table(args.table);
  for_each_index(args.count, [&](u64 index) {
    const auto found = table.find(static_cast<const Table::Key*>(args.keys)[index]);
    args.found[index] = found.at != nullptr;
    static_cast<Table::Value*>(args.values)[index] = found.at ? found.seen.value() : 0;
  });
}

DFCUDA_KERNEL(list_entries, EntriesArgs) {
  const Table table(args.table);
  for_each_index(table.slot_count(), [&](u64 index) {
    table.visit_slot(index, [&](Table::Key key, Table::Value value) {
      const u64 position = fetch_add(args.count, u64(1));
      static_cast<Table::Key*>(args.keys)[position] = key;
      static_cast<Table::Value*>(args.values)[position] = value;
    });
  });
}

} // namespace dfcuda
