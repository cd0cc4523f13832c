// A kernel's handle on a table that someone else owns. Pass it by value. Every key is legal.
#pragma once

#include "dfcuda/reduction.cuh"
#include "dfcuda/table/linear.cuh"
#include "dfcuda/table/robin_hood.cuh"

namespace dfcuda {

template <class Options, u32 COUNT> struct WithLanes : Options {
  static constexpr u32 LANES = COUNT;
};

template <class K = u32, class V = u32, template <class> class R = Sum,
          class O = typename Choose<follows_order<R<V>>, Linear, RobinHood>::Type>
class View {
  static_assert(is_integer<K> && (sizeof(K) == 4 || sizeof(K) == 8),
                "a key is an integer of 4 or 8 bytes");
  static_assert((is_integer<V> || is_float<V>) && (sizeof(V) == 4 || sizeof(V) == 8),
                "a value is a number of 4 or 8 bytes: for a wider one, store an index");
  static_assert(sizeof(O::Hash::hash(Bits<K>())) >= 4 &&
                    !is_signed<decltype(O::Hash::hash(Bits<K>()))>,
                "a hash returns an unsigned integer of 4 or 8 bytes");
  static_assert(O::BUCKET_BYTES == 32 || O::BUCKET_BYTES == 64 || O::BUCKET_BYTES == 128 ||
                    O::BUCKET_BYTES == sizeof(dfcuda::Slot<K, V>),
                "BUCKET_BYTES is 32, 64, 128, or the size of one slot");
  static_assert(O::LANES > 0 && (O::LANES & (O::LANES - 1)) == 0 &&
                    O::LANES * sizeof(dfcuda::Slot<K, V>) <= O::BUCKET_BYTES,
                "LANES is a power of two, and at most the number of slots in a bucket");
  static_assert(O::PROBE_CAP > 0, "PROBE_CAP is at least one bucket");

public:
  using Key = K;
  using Value = V;
  using Slot = dfcuda::Slot<K, V, O::EMPTY>;

  // These, `find` and the constructor from TableMemory are for this library's own kernels.
  using Options = O;
  using Reduction = Completed<R<V>>;
  using Buckets = dfcuda::Buckets<K, V, O>;
  using Tile = typename Buckets::Tile;
  // An evicted pair is out of the table for a while, and no bit tells it from a newer one.
  static constexpr bool LOSES_ORDER = O::KEYS_MOVE && follows_order<R<V>>;

  Buckets buckets;

  // How many buckets a table of at least `slots` slots has, and the bytes that it takes.
  static DFCUDA_CONSTEXPR u64 buckets_for(u64 slots) {
    return O::Capacity::round_up((greater(slots, u64(1)) - 1) / Buckets::SLOTS + 1);
  }
  static DFCUDA_CONSTEXPR u64 bytes_for(u64 buckets) {
    return buckets * O::BUCKET_BYTES + sizeof(Slot);
  }

  // `memory` is aligned to 16 bytes and holds bytes_for(count), with `count` from buckets_for.
  // Tables that take each other's entries should have different seeds.
  DFCUDA_CONSTEXPR View(void* memory, u64 count, u64 seed = 0)
      : View(TableMemory{memory, extent_of(count), lesser(u64(O::PROBE_CAP), count), seed}) {}
  DFCUDA_CONSTEXPR explicit View(TableMemory memory) : buckets{memory} {}
  View() = default;

  // The same table for calls by tiles of another size.
  template <u32 LANES> DFCUDA_CONSTEXPR auto with_lanes() const {
    return View<K, V, R, WithLanes<O, LANES>>(buckets.memory);
  }
  DFCUDA_CONSTEXPR View with_probe_cap(u64 probe_cap) const {
    View view = *this;
    view.buckets.memory.probe_cap = lesser(probe_cap, buckets.memory.extent.buckets);
    return view;
  }

  // Slots are numbered from 0. The last is the spare, which is not a part of the capacity.
  DFCUDA_CONSTEXPR u64 capacity() const { return buckets.memory.extent.buckets * Buckets::SLOTS; }
  DFCUDA_CONSTEXPR u64 slot_count() const { return capacity() + 1; }

  // Reduces `value` into `key`. At the probe cap it hands back a pair, for `reinsert`.
  template <class Observer = NoCounters>
  [[nodiscard]] DFCUDA_FN Insertion<Slot> insert(K key, V value, Observer&& observer = {}) const {
    return reinsert(Slot::of(key, Reduction::lift(value)), observer);
  }

  // Merges a pair that came out of a table of this type.
  template <class Observer = NoCounters>
  [[nodiscard]] DFCUDA_FN Insertion<Slot> reinsert(Slot pair, Observer&& observer = {}) const {
    static_assert(!LOSES_ORDER, "inserts under Replace or KeepFirst need the Linear policy, since "
                                "RobinHood cannot tell an evicted value from a newer one");
    if (pair.has_key())
      return O::template insert<Reduction>(buckets, pair, observer);
    if (!claim_spare(pair, observer).seen.has_key())
      return {Outcome::Filled, {}};
    apply(buckets.spare(), pair.value());
    return {Outcome::Merged, {}};
  }

  // Stores the pair unless the key is there. At the probe cap it stores nothing, and is false.
  template <class Observer = NoCounters>
  [[nodiscard]] DFCUDA_FN Placement<V> insert_if_absent(K key, V value,
                                                        Observer&& observer = {}) const {
    static_assert(!O::KEYS_MOVE, "insert_if_absent needs the Linear policy, whose keys stay put");
    const Slot pair = Slot::of(key, value);
    const Found<Slot> found =
        pair.has_key() ? O::claim(buckets, pair, observer, [](Found<Slot>) { return true; })
                       : claim_spare(pair, observer);
    const bool existed = found.at && found.seen.has_key();
    return {describe({found.at, existed ? found.seen : pair}), existed};
  }

  template <class Observer = NoCounters>
  DFCUDA_FN Lookup<V> get(K key, Observer&& observer = {}) const {
    return describe(find<O::KEYS_MOVE ? Loads::Plain : Loads::Atomic>(key, observer));
  }

  // Reduces `value` into `key` if it is there. No key moves, so `get` may run beside it.
  template <class Observer = NoCounters>
  DFCUDA_FN bool update(K key, V value, Observer&& observer = {}) const {
    const Found<Slot> found = find<Loads::Atomic>(key, observer);
    if (found.at)
      apply(found.at, Reduction::lift(value));
    return found.at != nullptr;
  }

  // Whether this call removed the key. Erases are a phase of their own.
  DFCUDA_FN bool erase(K key) const {
    const Found<Slot> found = find<Loads::Atomic>(key);
    const Slot left =
        found.at == buckets.spare() ? Slot::vacant() : Slot::tombstone(buckets.home(to_bits(key)));
    NoCounters observer;
    return found.at && buckets.swap(found, left, observer).has_key();
  }

  // Calls visit(key, value) if the slot is in use. One thread makes this call.
  template <class Visit> DFCUDA_FN void visit_slot(u64 index, Visit visit) const {
    if (const Slot slot = buckets.at(0)[index]; slot.has_key())
      visit(index == capacity() ? from_bits<K>(Slot::MARKER) : slot.key(), slot.value());
  }

  // Empties the table, when called by `threads` threads that have the ranks below that.
  DFCUDA_FN void clear(u64 rank, u64 threads) const {
    for (u64 index = rank; index < slot_count(); index += threads)
      buckets.at(0)[index] = Slot::vacant();
  }

  template <Loads LOADS, class Observer = NoCounters>
  DFCUDA_FN Found<Slot> find(K key, Observer&& observer = {}) const {
    if (to_bits(key) != Slot::MARKER)
      return O::template find<LOADS>(buckets, to_bits(key), observer);
    const Slot spare = Tile::once([&] { return load_relaxed(buckets.spare()); });
    return {spare.has_key() ? buckets.spare() : nullptr, spare};
  }

private:
  // The key that looks like the empty marker lives in the spare slot, under other bits.
  template <class Observer> DFCUDA_FN Found<Slot> claim_spare(Slot pair, Observer& observer) const {
    const Slot disguised{~Slot::MARKER, pair.value_bits};
    return {buckets.spare(), buckets.swap({buckets.spare(), Slot::vacant()}, disguised, observer)};
  }

  DFCUDA_FN Lookup<V> describe(Found<Slot> found) const {
    return {found.at ? u64(found.at - buckets.at(0)) : NO_INDEX, found.seen.value()};
  }

  static DFCUDA_FN void apply(Slot* slot, V value) {
    if (Tile::rank() == 0)
      Reduction::apply(slot->value_address(), value);
  }
};

} // namespace dfcuda
