// Robin Hood probing: short probes and early misses at high load. Keys move while inserts run,
// so inserts are a phase of their own.
#pragma once

#include "dfcuda/table/buckets.cuh"

namespace dfcuda {

struct RobinHood : DefaultOptions {
  static constexpr bool KEYS_MOVE = true;

  template <class Reduction, class Table, class Slot, class Observer>
  static DFCUDA_FN Insertion<Slot> insert(const Table& table, Slot carried, Observer& observer) {
    enum : u32 { MATCH, VACANT, AT_HOME };
    bool has_evicted = false;
    u32 bucket = table.home(carried.key_bits);
    for (u32 distance = 0; distance < table.memory.probe_cap;) {
      observer.probed();
      // The slot with the carried key; else the first one nearest its home. Any other victim would
      // let a lookup stop before a stored key, and two inserts of one key pick different slots.
      // With this one, a slot's distance only ever rises.
      const auto [rank, position, occupant] =
          table.choose(table.template read<Loads::Atomic>(bucket), [&](Slot occupant, u32) {
            return occupant.key_bits == carried.key_bits ? MATCH
                   : occupant.is_vacant() ? VACANT
                                          : AT_HOME + table.distance(occupant, bucket);
          });
      const Found<Slot> target{table.at(bucket, position), occupant};

      if (rank == MATCH) {
        const Slot merged =
            Slot::of(carried.key(), Reduction::merge(occupant.value(), carried.value()));
        if (same_bits(merged, occupant) ||
            same_bits(table.swap(target, merged, observer), occupant))
          return {Outcome::Merged, {}};
        continue;
      }
      if (rank < AT_HOME + distance) {
        if (!has_evicted && !observer.admits_key())
          break;
        if (!same_bits(table.swap(target, carried, observer), occupant))
          continue;
        if (!occupant.has_key())
          return {Outcome::Filled, {}};
        carried = occupant;
        distance = rank - AT_HOME;
        has_evicted = true;
      }
      bucket = table.next(bucket);
      ++distance;
    }
    return {Outcome::HandedBack, carried};
  }

  // A key passes a bucket only when no occupant there is nearer its home than the key is.
  template <Loads LOADS, class Table, class Observer>
  static DFCUDA_FN auto find(const Table& table, typename Table::Half key_bits,
                             Observer& observer) {
    return table.template search<LOADS>(
        key_bits, observer, [&](auto occupant, u32 bucket, u32 distance) {
          return occupant.is_vacant() ||
                 (distance > 0 && table.distance(occupant, bucket) < distance);
        });
  }
};

} // namespace dfcuda
