// Reduces rows to one pair for each key, and merges those into the table. So a hot key never has
// threads fight over a slot that may move, and the host learns how many keys come before any does.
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
  static constexpr u32 THREAD_SLOTS = CACHE_BYTES / sizeof(Pair),
                       SLOTS = THREAD_SLOTS * BULK_THREADS;

  static DFCUDA_FN Pair* slots() { return reinterpret_cast<Pair*>(shared_memory()); }

  static DFCUDA_FN void clear() {
    for (u32 index = thread_rank(); index < SLOTS; index += BULK_THREADS)
      slots()[index] = Pair::vacant();
  }

  static DFCUDA_FN bool take(Pair pair) {
    const u32 hash = CombinedOptions::Hash::hash(pair.key_bits);
    Pair* slot = slots() + multiply_high(hash, SLOTS);
    auto occupant = load_relaxed(&slot->key_bits);
    if (occupant != pair.key_bits && occupant != Pair::MARKER) {
      slot = slots() + multiply_high(hash << 16, SLOTS);
      occupant = load_relaxed(&slot->key_bits);
    }
    if (occupant == Pair::MARKER)
      return pair.has_key() && !compare_and_swap(slot, Pair::vacant(), pair).has_key();
    if (occupant == pair.key_bits)
      Table::Reduction::apply(slot->value_address(), pair.value());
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

// Of rows that a thread loads at once.
constexpr u32 COMBINED_BYTES = 64;

DFCUDA_BOUNDED_KERNEL(combine, CombineArgs, BULK_THREADS, 2) {
  using Rows = ThreadPairs<COMBINED_BYTES / sizeof(Pair)>;
  InRegisters registers;
  InCache cache(args);
  const auto pass_on = [&](auto& held) {
    held.retain([](Pair pair, u32) { return !InSharedMemory::take(pair); });
    cache.take(held);
  };
  InSharedMemory::clear();
  block_barrier();

  for (u64 first = u64(block_rank()) * Rows::SPAN; first < args.pairs.count && !cache.abandoned;
       first += block_count() * Rows::SPAN) {
    Rows rows(args.pairs, first);
    rows.retain([&](Pair pair, u32) { return !registers.take(pair); });
    if (Warp::any(rows.present))
      pass_on(rows);
  }
  pass_on(registers);

  block_barrier();
  for (u32 first = 0; first < InSharedMemory::SLOTS; first += ThreadPairs<2>::SPAN) {
    ThreadPairs<2> entries(InSharedMemory::slots() + first, InSharedMemory::SLOTS - first);
    entries.retain([](Pair pair, u32) { return pair.has_key(); });
    cache.take(entries);
  }
}

template <class Body> DFCUDA_FN void for_each_combined(const MergeArgs& args, Body body) {
  const Combined combined(args.combined);
  for_each_index(combined.slot_count(), [&](u64 index) {
    combined.visit_slot(index, [&](Key key, Value value) {
      body(Pair::of(key, value), combined.buckets.at(index));
    });
  });
}

// Counts in `filled` the keys that merging would add.
DFCUDA_KERNEL(count_new, MergeArgs) {
  const Table table(args.table);
  u64 absent = 0;
  for_each_combined(args, [&](Pair pair, Pair*) { absent += !table.get(pair.key()); });
  Sum<u64>::apply(&args.changes->filled, absent);
}

// Takes out the keys that the table has. While keys move, it cannot tell an old value from a new.
DFCUDA_KERNEL(resolve_present, MergeArgs) {
  const Table table(args.table);
  for_each_combined(args, [&](Pair pair, Pair* slot) {
    if (const Found<Pair> found = table.find<Loads::Plain>(pair.key()); found.at) {
      if (args.overwrites)
        *found.at->value_address() = pair.value();
      *slot = Pair::vacant();
    }
  });
}

// The table can hold every new key.
DFCUDA_KERNEL(merge, MergeArgs) {
  const Table table(args.table);
  u32 filled = 0;
  for_each_combined(args, [&](Pair pair, Pair*) {
    auto [outcome, handed_back] = table.reinsert(pair);
    if (outcome == Outcome::HandedBack)
      outcome = insert_past_cap(table, handed_back, args.changes);
    filled += outcome == Outcome::Filled;
  });
  Sum<u64>::apply(&args.changes->filled, u64(filled));
}

} // namespace dfcuda
