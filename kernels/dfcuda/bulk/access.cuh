// Bulk calls that add no key: erasing, listing, and moving to other memory.
#pragma once

#include "dfcuda/bulk/pairs.cuh"
#include "dfcuda/scan.cuh"

namespace dfcuda {

DFCUDA_KERNEL(erase, EraseArgs) {
  const Table table(args.table);
  u64 erased = 0;
  for_each_index(args.count,
                 [&](u64 row) { erased += table.erase(static_cast<const Key*>(args.keys)[row]); });
  Sum<u64>::apply(&args.changes->erased, erased);
}

// A block takes room for many entries at once, since all blocks share the counter.
DFCUDA_KERNEL(list_entries, EntriesArgs) {
  constexpr u32 THREAD_SLOTS = 8;
  const Table table(args.table);
  u32* scratch = reinterpret_cast<u32*>(shared_memory());
  u64* block_start = reinterpret_cast<u64*>(shared_memory() + SCAN_BYTES);
  const u64 span = THREAD_SLOTS * block_size();
  for (u64 first = args.first_slot + block_rank() * span; first < args.end_slot;
       first += block_count() * span) {
    const auto visit_own = [&](auto visit) {
      const u64 end = lesser(first + span, args.end_slot);
      for (u64 index = first + thread_rank(); index < end; index += block_size())
        table.visit_slot(index, visit);
    };
    u32 count = 0;
    visit_own([&](Key, Value) { ++count; });
    const Scanned<u32> counts = block_sum(count, scratch);
    if (thread_rank() == 0)
      *block_start = fetch_add(args.entries.count, u64(counts.total));
    block_barrier();
    u64 position = *block_start + counts.before;
    visit_own([&](Key key, Value value) {
      static_cast<Key*>(args.entries.keys)[position] = key;
      static_cast<Value*>(args.entries.values)[position++] = value;
    });
  }
}

DFCUDA_KERNEL(describe_slots, DescribeArgs) {
  const Table::Buckets buckets{args.table};
  for_each_index(args.count, [&](u64 row) {
    const u64 index = args.first_slot + row;
    const Pair slot = buckets.at(0)[index];
    static_cast<Key*>(args.keys)[row] = slot.key();
    static_cast<Value*>(args.values)[row] = slot.value();
    args.distances[row] = slot.has_key()     ? buckets.distance(slot, u32(index / buckets.SLOTS))
                          : slot.is_vacant() ? VACANT_SLOT
                                             : ERASED_SLOT;
  });
}

// Under the linear policy equal keys stay apart, since they may be the hashes of wider ones.
template <class Any> DFCUDA_FN void place_distinct(const Any& table, Pair entry) {
  NoCounters observer;
  if constexpr (Any::Options::KEYS_MOVE)
    (void)table.reinsert(entry);
  else
    Linear::claim(table.buckets, entry, observer, [](Found<Pair>) { return false; });
}

// `to` is empty, has no probe cap, and can hold all.
DFCUDA_KERNEL(rehash, RehashArgs) {
  const Table from(args.from), to(args.to);
  for_each_index(from.slot_count(), [&](u64 index) {
    const Pair entry = from.buckets.at(0)[index];
    if (index == from.capacity())
      *to.buckets.spare() = entry;
    else if (entry.has_key())
      place_distinct(to, entry);
  });
}

// A reduction that follows input order elects a row for each key, and then takes that row's value.
DFCUDA_KERNEL(fetch_values, FetchArgs) {
  for_each_index(args.slot_count, [&](u64 index) {
    Pair* slot = static_cast<Pair*>(args.slots) + index;
    if (const Pair entry = *slot; entry.has_key()) {
      const u64 row = entry.value_bits;
      *slot->value_address() =
          row < args.earlier_count
              ? static_cast<const Value*>(args.earlier)[row]
              : static_cast<const Value*>(args.later)[row - args.earlier_count];
    }
  });
}

} // namespace dfcuda
