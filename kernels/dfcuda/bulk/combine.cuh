// Reduces rows to one pair for each key.
//
// A row stops at the first level that has its key, or room for it: registers, shared memory, or a
// table that fits the L2 cache.
#pragma once

#include "dfcuda/bulk/pairs.cuh"

namespace dfcuda {

struct CombinedOptions : Linear {
  // The table is kept sparse, so reading one slot at a time costs the least.
  static constexpr u32 BUCKET_BYTES = sizeof(Pair);

  // Unlike any table's hash, since the keys may have been picked by their homes there.
  struct Hash {
    template <class Word> static DFCUDA_FN u32 hash(Word key) {
      return mix(u32(u64(key) * 0x9e3779b97f4a7c15ull >> 32));
    }
  };
};
template <class> using TableReduction = Table::Reduction;
using Combined = View<Key, Value, TableReduction, CombinedOptions>;

// The first few keys that a thread meets. With more keys than these, a warp's atomics in shared
// memory seldom collide.
class InRegisters : public ThreadPairs<4> {
public:
  DFCUDA_FN InRegisters() {
    DFCUDA_UNROLL
    for (Pair& pair : pairs)
      pair = Pair::vacant();
  }

  // False if there is no room for the pair's key.
  DFCUDA_FN bool take(Pair incoming) {
    bool taken = false;
    DFCUDA_UNROLL
    for (Pair& pair : pairs) {
      if (pair.key_bits == incoming.key_bits) {
        pair.value_bits = to_bits(Table::Reduction::merge(pair.value(), incoming.value()));
        taken = true;
      }
    }
    if (taken || present == ALL || !incoming.has_key())
      return taken && incoming.has_key();
    DFCUDA_UNROLL
    for (u32 i = 3; i > 0; --i)
      pairs[i] = pairs[i - 1];
    pairs[0] = incoming;
    present = 2 * present + 1;
    return true;
  }
};

// The first keys that a block meets. A key may use two slots, so one that is left out misses fast.
struct InSharedMemory {
  u32 count;

  static DFCUDA_FN Pair* slots() { return reinterpret_cast<Pair*>(shared_memory()); }

  DFCUDA_FN bool take(Pair pair) const {
    const u32 hash = CombinedOptions::Hash::hash(pair.key_bits);
    Pair* slot = slots() + multiply_high(hash, count);
    auto occupant = load_relaxed(&slot->key_bits);
    if (occupant != pair.key_bits && occupant != Pair::MARKER) {
      slot = slots() + multiply_high(hash << 16, count);
      occupant = load_relaxed(&slot->key_bits);
    }
    if (occupant == Pair::MARKER)
      return pair.has_key() && !compare_and_swap(slot, Pair::vacant(), pair).has_key();
    if (occupant == pair.key_bits)
      apply_in_shared_memory(slot, pair.value());
    return occupant == pair.key_bits;
  }
};

// The whole warp makes each call.
class InCache {
public:
  DFCUDA_FN explicit InCache(const CombineArgs& args) : args(args) {}

  // A warp learns this at its next new key, so none has to watch the counter.
  bool abandoned = false;

  template <u32 COUNT> DFCUDA_FN void take(ThreadPairs<COUNT>& held) {
    if (!Warp::any(held.present) || abandoned)
      return;
    // Most rows find their key at home, and those reads can all be under way at once.
    const Combined table(args.combined);
    u32 homes[COUNT];
    Pair::Half occupants[COUNT];
    held.for_each([&](Pair pair, u32 i) {
      homes[i] = table.buckets.home(pair.key_bits);
      occupants[i] = load_relaxed(&table.buckets.at(homes[i])->key_bits);
    });
    held.retain([&](Pair pair, u32 i) {
      if (occupants[i] != pair.key_bits || !pair.has_key())
        return true;
      Table::Reduction::apply(table.buckets.at(homes[i])->value_address(), pair.value());
      return false;
    });

    u32 new_keys = 0;
    bool is_crowded = false;
    while (held.present && !is_crowded) {
      const auto insertion = table.reinsert(held.pop());
      new_keys += insertion.outcome != Outcome::Merged;
      is_crowded = insertion.handed_back();
    }
    if (Warp::any(new_keys)) {
      const u64 count = Warp::sum(new_keys) + (Warp::any(is_crowded) ? args.limit : 0);
      abandoned = Warp::once([&] { return fetch_add(args.distinct, count) + count > args.limit; });
    }
  }

private:
  const CombineArgs& args;
};

// Shared memory, and the cache for what that has no room for. The whole block makes one.
class Combiner {
public:
  DFCUDA_FN explicit Combiner(const CombineArgs& args)
      : shared{u32(args.cache_slots)}, cache(args) {
    fill_vectors(shared.slots(), shared.count / VECTOR_PAIRS, Vector::vacant());
    block_barrier();
  }

  DFCUDA_FN bool is_abandoned() const { return cache.abandoned; }

  // The whole warp makes this call.
  template <u32 COUNT> DFCUDA_FN void take(ThreadPairs<COUNT>& held) {
    held.retain([&](Pair pair, u32) { return !shared.take(pair); });
    cache.take(held);
  }

  DFCUDA_FN void drain() {
    block_barrier();
    for (u32 first = 0; first < shared.count; first += ThreadPairs<2>::SPAN) {
      ThreadPairs<2> entries(shared.slots() + first, shared.count - first);
      cache.take(entries);
    }
  }

private:
  const InSharedMemory shared;
  InCache cache;
};

// The rows that a thread loads at once.
using CombinedRows = ThreadPairs<64 / sizeof(Pair)>;

DFCUDA_BOUNDED_KERNEL(combine, CombineArgs, BULK_THREADS, 2) {
  constexpr u64 SPAN = CombinedRows::SPAN;
  InRegisters registers;
  Combiner combiner(args);
  for (u64 first = block_rank() * SPAN; first < args.pairs.count && !combiner.is_abandoned();
       first += block_count() * SPAN) {
    CombinedRows rows(args.pairs, first);
    rows.retain([&](Pair pair, u32) { return !registers.take(pair); });
    if (Warp::any(rows.present))
      combiner.take(rows);
  }
  combiner.take(registers);
  combiner.drain();
}

// A partition has few enough keys for shared memory. Each has the same number of blocks.
DFCUDA_BOUNDED_KERNEL(combine_partitions, CombinePartitionsArgs, BULK_THREADS, 2) {
  constexpr u32 SPAN = CombinedRows::SPAN;
  const u32 blocks = block_count() / u32(args.partitions.count), index = block_rank() / blocks;
  const u32 size = size_of(args.partitions, index);
  Combiner combiner(args.combine);
  for (u32 first = block_rank() % blocks * SPAN; first < size && !combiner.is_abandoned();
       first += blocks * SPAN) {
    CombinedRows rows(pairs_of(args.partitions, index) + first, size - first);
    combiner.take(rows);
  }
  combiner.drain();
}

} // namespace dfcuda
