// Looks up keys a partition of the table at a time, so that the reads hit the L2 cache.
#pragma once

#include "dfcuda/bulk/lookup.cuh"

namespace dfcuda {

// The bins of one block's tile of keys. Their size is fixed, so a key's place is known at once and
// a partition is one array. A key that finds its bin full is looked up alone, as hot keys are.
struct TileBins {
  using Item = Pair::Half;
  static constexpr u32 VECTOR_ITEMS = VECTOR_BYTES / sizeof(Item);
  static constexpr u16 NO_PLACE = 0xFFFF;
  // Stands for a key that is not in the table. Any bits would do.
  static constexpr Item ABSENT = Item(0x9e3779b97f4a7c15);
  // Of rows that a thread loads at once.
  static constexpr u32 BATCH = 8;

  const BinnedLookupArgs& args;

  static DFCUDA_FN Item* items() { return reinterpret_cast<Item*>(shared_memory()); }
  DFCUDA_FN u32 vectors() const { return u32(args.partitions) * u32(args.bin_vectors); }

  // Calls copy(in shared memory, in its partition) for each vector.
  template <class Copy> DFCUDA_FN void for_each_vector(Copy copy) const {
    const u32 bin_vectors = u32(args.bin_vectors), reciprocal = ~0u / bin_vectors + 1;
    const u32 between_bins = (u32(args.tiles) - 1) * bin_vectors;
    Vector* const first = static_cast<Vector*>(args.bins) + u64(block_rank()) * bin_vectors;
    DFCUDA_UNROLL_BY_4
    for (u32 vector = thread_rank(); vector < vectors(); vector += BULK_THREADS)
      copy(reinterpret_cast<Vector*>(items())[vector],
           first[multiply_high(vector, reciprocal) * between_bins + vector]);
  }

  // A thread's rows are this one, and those a multiple of BULK_THREADS later.
  DFCUDA_FN u64 first_row() const {
    return u64(block_rank()) * BULK_THREADS * u32(args.thread_rows) + thread_rank();
  }

  // Calls body(row, i, load(row)) for the i-th of the thread's rows.
  template <class Load, class Body> DFCUDA_FN void for_each_row(Load load, Body body) const {
    const u64 first = first_row(), left = args.lookup.count - lesser(first, args.lookup.count);
    const u32 rows = u32(lesser((left + BULK_THREADS - 1) / BULK_THREADS, args.thread_rows));
    u32 done = 0;
    for (; done + BATCH <= rows; done += BATCH) {
      decltype(load(first)) loaded[BATCH];
      DFCUDA_UNROLL
      for (u32 i = 0; i < BATCH; ++i)
        loaded[i] = load(first + done * BULK_THREADS + i * BULK_THREADS);
      DFCUDA_UNROLL
      for (u32 i = 0; i < BATCH; ++i)
        body(first + done * BULK_THREADS + i * BULK_THREADS, done + i, loaded[i]);
    }
    DFCUDA_NO_UNROLL
    for (; done < rows; ++done)
      body(first + done * BULK_THREADS, done, load(first + done * BULK_THREADS));
  }
};

DFCUDA_BOUNDED_KERNEL(bin_keys, BinnedLookupArgs, BULK_THREADS, 3) {
  const TileBins bins{args};
  const Table::Buckets buckets{args.lookup.table};
  const u32 bin_items = u32(args.bin_vectors) * TileBins::VECTOR_ITEMS;
  u32* counts = reinterpret_cast<u32*>(shared_memory() + bins.vectors() * VECTOR_BYTES);
  for (u32 partition = thread_rank(); partition < args.partitions; partition += BULK_THREADS)
    counts[partition] = 0;
  fill_vectors(bins.items(), bins.vectors(), Vector::vacant());
  block_barrier();

  const auto key_bits_at = [&](u64 row) { return Pair::Half(to_bits(key_at(args.lookup, row))); };
  bins.for_each_row(key_bits_at, [&](u64 row, u32, Pair::Half key_bits) {
    const u32 partition = buckets.home(key_bits) >> u32(args.shift);
    const u32 rank = fetch_add(&counts[partition], 1u);
    const u32 place = partition * bin_items + rank;
    const bool fits = rank < bin_items && key_bits != Pair::MARKER;
    if (fits)
      bins.items()[place] = key_bits;
    args.places[row] = fits ? place : TileBins::NO_PLACE;
  });
  block_barrier();
  bins.for_each_vector([](const Vector& shared, Vector& global) { global = shared; });
}

// As `View::find`, but with its reads in the cache, a search is bound by its instructions. So lanes
// exchange no slot, and only every other bucket costs a hash. True in the lane that has the key.
DFCUDA_FN bool find_value(TableMemory memory, Pair::Half key_bits, Pair::Half& value_bits) {
  const auto buckets = Table(memory).with_lanes<LOOKUP_LANES>().buckets;
  bool is_found = false;
  for (u32 bucket = buckets.home(key_bits), distance = 0;; bucket = buckets.next(bucket)) {
    const auto share = buckets.read<Loads::Plain>(bucket);
    DFCUDA_UNROLL
    for (const Pair slot : share.slots)
      if (slot.key_bits == key_bits)
        is_found = true, value_bits = slot.value_bits;
    const Pair last = share.slots[buckets.LANE_SLOTS - 1];
    bool ends = is_found | last.is_vacant();
    if (Table::Options::KEYS_MOVE && distance % 2 == 1 && !ends)
      ends = buckets.distance(last, bucket) < distance;
    if (Tile<LOOKUP_LANES>::any(ends) || ++distance == buckets.count())
      return is_found;
  }
}

// Blocks start in order, so the card works on about one partition at a time.
DFCUDA_KERNEL(look_up_bins, BinnedLookupArgs) {
  using Lanes = Tile<LOOKUP_LANES>;
  const u32 count = TileBins{args}.vectors() * TileBins::VECTOR_ITEMS * u32(args.tiles);
  const u32 step = block_size() / LOOKUP_LANES;
  const u32 first = block_rank() * step * BINNED_KEYS + thread_rank() / LOOKUP_LANES;
  TileBins::Item* const items = static_cast<TileBins::Item*>(args.bins) + first;
  TileBins::Item keys[BINNED_KEYS];
  DFCUDA_UNROLL
  for (u32 i = 0; i < BINNED_KEYS; ++i)
    keys[i] = first + i * step < count ? load_once(items + i * step) : Pair::MARKER;

  DFCUDA_UNROLL
  for (u32 i = 0; i < BINNED_KEYS; ++i) {
    if (keys[i] == Pair::MARKER)
      continue;
    TileBins::Item value_bits = TileBins::ABSENT;
    const bool is_found = find_value(args.lookup.table, keys[i], value_bits);
    if (is_found && value_bits == TileBins::ABSENT)
      *args.is_ambiguous = 1;
    if (Lanes::any(is_found) ? is_found : Lanes::rank() == 0)
      items[i * step] = value_bits;
  }
}

DFCUDA_BOUNDED_KERNEL(gather_results, BinnedLookupArgs, BULK_THREADS, 3) {
  const TileBins bins{args};
  const bool is_ambiguous = *args.is_ambiguous;
  bins.for_each_vector([](Vector& shared, const Vector& global) { shared = global; });
  block_barrier();

  // A bit for each row that is looked up by itself.
  u32 unknown = 0;
  const auto place_at = [&](u64 row) { return args.places[row]; };
  bins.for_each_row(place_at, [&](u64 row, u32 i, u16 place) {
    const bool is_binned = place != TileBins::NO_PLACE;
    const auto bits = is_binned ? bins.items()[place] : TileBins::ABSENT;
    const bool is_found = bits != TileBins::ABSENT;
    unknown |= u32(!is_found && (!is_binned || is_ambiguous)) << i;
    write_result(args.lookup, row, is_found, bits);
  });
  for (; unknown; unknown &= unknown - 1)
    look_up_row<1>(args.lookup, bins.first_row() + lowest_bit(unknown) * BULK_THREADS);
}

} // namespace dfcuda
