// Drops a table's tombstones with no other memory, in two phases: pull_keys_back, then
// vacate_tombstones. Between them the table cannot be used.
//
// No key lies past a vacant slot from its home. So such slots cut the table into clusters, and a
// thread has each to itself. The first phase leaves those slots as they are.
#pragma once

#include "dfcuda/table/buckets.cuh"

namespace dfcuda {

template <class Buckets> class Clusters {
public:
  DFCUDA_FN explicit Clusters(Buckets buckets) : buckets(buckets) {}

  // Does nothing unless a cluster starts at `first`.
  DFCUDA_FN void compact(u32 first) const {
    if (!has_vacancy(before(first, 1)) && (first != 0 || has_any_vacancy()))
      return;
    // With no vacant slot, the one cluster is a ring. It is done after a lap with no move, but for
    // the first, in which no key may go back past `first` and overtake those that lie there.
    const u64 lap = buckets.count();
    u32 bucket = first;
    for (u64 step = 0, last_move = lap; step <= last_move + lap; ++step) {
      while (pull_one_back(bucket, step))
        last_move = greater(last_move, step);
      if (has_vacancy(bucket))
        return;
      bucket = buckets.next(bucket);
    }
  }

private:
  using Slot = typename Buckets::Slot;
  const Buckets buckets;

  DFCUDA_FN u32 before(u32 bucket, u32 steps) const {
    return bucket - steps + (bucket < steps ? buckets.count() : 0);
  }

  DFCUDA_FN bool has_vacancy(u32 bucket) const {
    return load_relaxed(buckets.at(bucket, Buckets::SLOTS - 1)).is_vacant();
  }

  DFCUDA_FN bool has_any_vacancy() const {
    for (u32 bucket = 0; bucket < buckets.count(); ++bucket)
      if (has_vacancy(bucket))
        return true;
    return false;
  }

  // Moves the key that is farthest from home to the first tombstone on its way, at most `reach`
  // buckets back. Taking the farthest first keeps Robin Hood's order.
  DFCUDA_FN bool pull_one_back(u32 bucket, u64 reach) const {
    Found<Slot> farthest{};
    u32 most = 0;
    for (u32 position = 0; position < Buckets::SLOTS; ++position) {
      const Slot slot = load_relaxed(buckets.at(bucket, position));
      if (const u32 distance = slot.has_key() ? buckets.distance(slot, bucket) : 0; distance > most)
        farthest = {buckets.at(bucket, position), slot}, most = distance;
    }
    for (u32 steps = u32(lesser(u64(most), reach)); steps > 0; --steps) {
      for (u32 position = 0; position < Buckets::SLOTS; ++position) {
        Slot* to = buckets.at(before(bucket, steps), position);
        if (const Slot seen = load_relaxed(to); !seen.has_key()) {
          // Swaps, since half of a write could look vacant to a thread that seeks a cluster.
          compare_and_swap(to, seen, farthest.seen);
          compare_and_swap(farthest.at, farthest.seen, Slot::tombstone(bucket));
          return true;
        }
      }
    }
    return false;
  }
};

// The whole grid makes each of these calls.
template <class Table> DFCUDA_FN void pull_keys_back(const Table& table) {
  const Clusters<typename Table::Buckets> clusters(table.buckets);
  for_each_index(table.buckets.count(), [&](u64 bucket) { clusters.compact(u32(bucket)); });
}

// Probes expect a bucket's vacant slots to be its last.
template <class Table> DFCUDA_FN void vacate_tombstones(const Table& table) {
  for_each_index(table.buckets.count(), [&](u64 bucket) {
    typename Table::Slot* slots = table.buckets.at(bucket);
    u32 kept = 0;
    for (u32 position = 0; position < Table::Buckets::SLOTS; ++position)
      if (slots[position].has_key())
        slots[kept++] = slots[position];
    while (kept < Table::Buckets::SLOTS)
      slots[kept++] = Table::Slot::vacant();
  });
}

} // namespace dfcuda
