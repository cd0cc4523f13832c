// Linear probing: keys never move, so a slot's index lasts, lookups may run beside inserts, and
// values take native atomics. A tombstone's slot is not used again.
#pragma once

#include "dfcuda/table/buckets.cuh"

namespace dfcuda {

struct Linear : DefaultOptions {
  static constexpr bool KEYS_MOVE = false;

  // Finds the slot with entry's key that `is_same(found)` accepts, or else fills the first vacant
  // slot with `entry`, in which case the result's `seen` is vacant. The result is null at the
  // probe cap, and when the key is not admitted.
  template <class Table, class Slot, class Observer, class IsSame>
  static DFCUDA_FN Found<Slot> claim(const Table& table, Slot entry, Observer& observer,
                                     IsSame is_same) {
    enum : u32 { CANDIDATE, OTHER };
    u32 bucket = table.home(entry.key_bits);
    for (u32 distance = 0; distance < table.memory.probe_cap; ++distance) {
      observer.probed();
      const auto share = table.template read<Loads::Atomic>(bucket);
      for (u32 from = 0; from < Table::SLOTS;) {
        const auto choice = table.choose(share, [&](Slot occupant, u32 position) {
          const bool fits = occupant.key_bits == entry.key_bits || occupant.is_vacant();
          return fits && position >= from ? CANDIDATE : OTHER;
        });
        if (choice.rank == OTHER)
          break;
        Found<Slot> found{table.at(bucket, choice.position), choice.occupant};
        if (!found.seen.has_key()) {
          // A thread that is refused may still be beaten to the slot by its own key.
          const bool is_admitted = observer.admits_key();
          found.seen = is_admitted ? table.swap(found, entry, observer)
                                   : Table::Tile::once([&] { return load_relaxed(found.at); });
          if (found.seen.is_vacant())
            return is_admitted ? found : Found<Slot>{};
        }
        if (found.seen.key_bits == entry.key_bits && is_same(found))
          return found;
        from = choice.position + 1;
      }
      bucket = table.next(bucket);
    }
    return {};
  }

  template <class Reduction, class Table, class Slot, class Observer>
  static DFCUDA_FN Insertion<Slot> insert(const Table& table, Slot entry, Observer& observer) {
    const Found<Slot> found = claim(table, entry, observer, [](Found<Slot>) { return true; });
    if (!found.at)
      return {Outcome::HandedBack, entry};
    if (!found.seen.has_key())
      return {Outcome::Filled, {}};
    if (Table::Tile::rank() == 0)
      Reduction::apply(found.at->value_address(), entry.value());
    return {Outcome::Merged, {}};
  }

  template <Loads LOADS, class Table, class Observer>
  static DFCUDA_FN auto find(const Table& table, typename Table::Half key_bits,
                             Observer& observer) {
    return table.template search<LOADS>(
        key_bits, observer, [](auto occupant, u32, u32) { return occupant.is_vacant(); });
  }
};

} // namespace dfcuda
