// Robin Hood probing: short probes and early misses at high load. Keys move while inserts run,
// so inserts and lookups are separate launches.
#pragma once

#include "dfcuda/table/buckets.cuh"

namespace dfcuda {

struct RobinHood {
  template <class Reduction, class Table, class Slot>
  static DFCUDA_FN Insertion<Slot> insert(const Table& table, Slot carried) {
    u32 bucket = table.home(carried.key_bits);
    for (i64 distance = 0; distance < i64(table.memory.probe_cap);) {
      const auto [target, resident_distance] = choose(table, bucket, carried, distance);
      const Slot resident = target.seen;
      if (target.at && resident.key_bits == carried.key_bits) {
        const Slot merged =
            Slot::of(carried.key(), Reduction::merge(resident.value(), carried.value()));
        if (same_bits(merged, resident) || swap(target, merged))
          return {Outcome::Merged};
        continue;
      }
      if (target.at) {
        if (!swap(target, carried))
          continue;
        if (resident.empty())
          return {Outcome::Filled};
        carried = resident;
        distance = resident_distance;
      }
      bucket = table.next(bucket);
      ++distance;
    }
    return {Outcome::HandedBack, carried};
  }

  // An entry that is known to be new: plain insertion never meets an equal key.
  template <class Reduction, class Table, class Slot>
  static DFCUDA_FN Insertion<Slot> insert_distinct(const Table& table, Slot entry) {
    return insert<Reduction>(table, entry);
  }

  // A key passes a bucket only when no resident there is nearer its home than the key is.
  template <class Table> static DFCUDA_FN auto find(const Table& table, typename Table::Half key) {
    return table.search(key, [&](typename Table::Slot resident, u32 bucket, u32 distance) {
      return table.distance(resident, bucket) < distance;
    });
  }

private:
  template <class Slot> struct Choice {
    Found<Slot> target;
    i64 resident_distance;
  };

  // The slot with the carried key; else the least (distance, lane) below the carried distance.
  // Any other victim would let a lookup stop before a stored key, and two inserts of one key
  // pick different slots. With this one, a slot's distance only ever rises.
  template <class Table, class Slot>
  static DFCUDA_FN Choice<Slot> choose(const Table& table, u32 bucket, Slot carried, i64 distance) {
    const auto seen = table.read_fresh(bucket);
    Choice<Slot> best{{}, distance};
    DFCUDA_UNROLL
    for (int lane = 0; lane < Table::SLOTS; ++lane) {
      const Slot resident = seen.slots[lane];
      if (resident.key_bits == carried.key_bits)
        return {{table.at(bucket, lane), resident}, distance};
      if (const i64 own = table.distance(resident, bucket); own < best.resident_distance)
        best = {{table.at(bucket, lane), resident}, own};
    }
    return best;
  }

  template <class Slot> static DFCUDA_FN bool swap(Found<Slot> target, Slot desired) {
    return same_bits(compare_and_swap(target.at, target.seen, desired), target.seen);
  }
};

} // namespace dfcuda
