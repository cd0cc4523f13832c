// Keys and values of any size. A slot holds only a hash and a number; whole keys and values lie in
// arrays that no launch both reads and writes, so none is ever seen torn.
//
// The including source first declares `Item`, a Wide.
#pragma once

#include "dfcuda/bulk/args.cuh"
#include "dfcuda/table/view.cuh"

namespace dfcuda {

using Numbers = View<u32, u32, Min, Linear>;

DFCUDA_FN Numbers::Slot entry_for(const Item& key, u32 number) {
  const u32 hash = key.hash();
  return Numbers::Slot::of(hash == Numbers::Slot::MARKER ? 0 : hash, number);
}

DFCUDA_FN const Item& key_numbered(const WideKeyArgs& args, u64 number) {
  return number < args.known ? static_cast<const Item*>(args.store)[number]
                             : static_cast<const Item*>(args.keys)[number - args.known];
}

// A slot's number may fall while it is compared, but only to another row with the same key.
template <class Observer>
DFCUDA_FN Found<Numbers::Slot> claim_row(const WideKeyArgs& args, u64 row, Observer observer) {
  const Item& key = key_numbered(args, args.known + row);
  return Linear::claim(Numbers::Buckets{args.table}, entry_for(key, u32(args.known + row)),
                       observer,
                       [&](auto found) { return key_numbered(args, found.seen.value()) == key; });
}

// The table can hold every new key. Each new key's slot ends up with its first row.
DFCUDA_KERNEL(claim_keys, WideKeyArgs) {
  for_each_index(args.count, [&](u64 row) {
    Numbers::Slot* slot = claim_row(args, row, NoCounters{}).at;
    Min<u32>::apply(slot->value_address(), u32(args.known + row));
    args.slot_of_row[row] = slot - Numbers::Buckets{args.table}.at(0);
  });
}

DFCUDA_FN u32& number_of_row(const WideKeyArgs& args, u64 row) {
  return *Numbers::Buckets{args.table}.at(0)[args.slot_of_row[row]].value_address();
}

DFCUDA_KERNEL(mark_firsts, WideKeyArgs) {
  for_each_index(args.count,
                 [&](u64 row) { args.firsts[row] = number_of_row(args, row) == args.known + row; });
}

DFCUDA_KERNEL(store_keys, WideKeyArgs) {
  for_each_index(args.count, [&](u64 row) {
    if (args.firsts[row + 1] != args.firsts[row]) {
      const u32 index = number_of_row(args, row) = u32(args.known + args.firsts[row]);
      static_cast<Item*>(args.store)[index] = static_cast<const Item*>(args.keys)[row];
    }
  });
}

DFCUDA_KERNEL(read_indices, WideKeyArgs) {
  for_each_index(args.count, [&](u64 row) { args.indices[row] = number_of_row(args, row); });
}

DFCUDA_FN u32 index_of_row(const WideKeyArgs& args, u64 row) {
  struct NoNewKeys : NoCounters {
    DFCUDA_FN bool admits_key() { return false; }
  };
  const Found<Numbers::Slot> found = claim_row(args, row, NoNewKeys{});
  return found.at ? found.seen.value() : NO_ROW;
}

DFCUDA_KERNEL(find_indices, WideKeyArgs) {
  for_each_index(args.count, [&](u64 row) { args.indices[row] = index_of_row(args, row); });
}

DFCUDA_KERNEL(count_absent, WideKeyArgs) {
  u64 absent = 0;
  for_each_index(args.count, [&](u64 row) { absent += index_of_row(args, row) == NO_ROW; });
  Sum<u64>::apply(args.absent_count, absent);
}

// Calls body(row, winner of its index, its own bid). The least bid wins.
template <class Body> DFCUDA_FN void for_each_writer(const WideValueArgs& args, Body body) {
  for_each_index(args.count, [&](u64 row) {
    if (const u32 index = args.indices[row]; index >= args.first_written)
      body(row, args.winners[index], u32(args.last_wins ? args.count - 1 - row : row));
  });
}

DFCUDA_KERNEL(open_elections, WideValueArgs) {
  for_each_writer(args, [&](u64, u32& winner, u32) { winner = NO_ROW; });
}

DFCUDA_KERNEL(elect_writers, WideValueArgs) {
  for_each_writer(args, [&](u64, u32& winner, u32 bid) { Min<u32>::apply(&winner, bid); });
}

DFCUDA_KERNEL(write_values, WideValueArgs) {
  for_each_writer(args, [&](u64 row, u32& winner, u32 bid) {
    if (winner == bid)
      static_cast<Item*>(args.store)[args.indices[row]] = static_cast<Item*>(args.values)[row];
  });
}

DFCUDA_KERNEL(read_values, WideValueArgs) {
  for_each_index(args.count, [&](u64 row) {
    const u32 index = args.indices[row];
    static_cast<Item*>(args.values)[row] =
        index == NO_ROW ? Item{} : static_cast<const Item*>(args.store)[index];
  });
}

} // namespace dfcuda
