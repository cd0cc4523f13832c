// Linear probing: keys never move, so a slot's address lasts and values take native atomics.
#pragma once

#include "dfcuda/table/buckets.cuh"

namespace dfcuda {

struct Linear {
  // Finds the slot with entry's key that `is_same(found)` accepts, or else fills the first empty
  // slot with `entry`, in which case the result's `seen` is empty. The result is null at the
  // probe cap, and when `may_fill()` refuses.
  template <class Table, class Slot, class IsSame, class MayFill>
  static DFCUDA_FN Found<Slot> claim(const Table& table, Slot entry, IsSame is_same,
                                     MayFill may_fill) {
    u32 bucket = table.home(entry.key_bits);
    for (u32 distance = 0; distance < table.memory.probe_cap; ++distance) {
      const auto seen = table.read_fresh(bucket);
      for (int lane = 0;; ++lane) {
        Found<Slot> found{nullptr, next_candidate<Table::SLOTS>(seen.slots, entry, lane)};
        if (lane == Table::SLOTS)
          break;
        found.at = table.at(bucket, lane);
        if (found.seen.empty()) {
          if (!may_fill())
            return {};
          found.seen = compare_and_swap(found.at, Slot::vacant(), entry);
        }
        if (found.seen.empty() || (found.seen.key_bits == entry.key_bits && is_same(found)))
          return found;
      }
      bucket = table.next(bucket);
    }
    return {};
  }

  template <class Reduction, class Table, class Slot>
  static DFCUDA_FN Insertion<Slot> insert(const Table& table, Slot entry) {
    return place<Reduction>(table, entry, true);
  }

  // Takes a slot of its own even beside an equal key, which may be the hash of a longer one.
  template <class Reduction, class Table, class Slot>
  static DFCUDA_FN Insertion<Slot> insert_distinct(const Table& table, Slot entry) {
    return place<Reduction>(table, entry, false);
  }

  template <class Table> static DFCUDA_FN auto find(const Table& table, typename Table::Half key) {
    return table.search(key,
                        [](typename Table::Slot resident, u32, u32) { return resident.empty(); });
  }

private:
  template <class Reduction, class Table, class Slot>
  static DFCUDA_FN Insertion<Slot> place(const Table& table, Slot entry, bool merges) {
    const Found<Slot> found =
        claim(table, entry, [&](Found<Slot>) { return merges; }, [] { return true; });
    if (!found.at)
      return {Outcome::HandedBack, entry};
    if (found.seen.empty())
      return {Outcome::Filled};
    Reduction::apply(found.at->value_address(), entry.value());
    return {Outcome::Merged};
  }

  // Moves `lane` to the next slot that is empty or has entry's key, or to SLOTS. Constant
  // indices keep the bucket in registers.
  template <int SLOTS, class Slot>
  static DFCUDA_FN Slot next_candidate(const Slot* slots, Slot entry, int& lane) {
    const int from = lane;
    Slot candidate{};
    lane = SLOTS;
    DFCUDA_UNROLL
    for (int i = SLOTS - 1; i >= 0; --i) {
      if (i >= from && (slots[i].empty() || slots[i].key_bits == entry.key_bits)) {
        lane = i;
        candidate = slots[i];
      }
    }
    return candidate;
  }
};

} // namespace dfcuda
