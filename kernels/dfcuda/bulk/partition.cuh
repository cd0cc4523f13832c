// Sorts pairs into partitions by their home buckets, with one read and one write for each pass.
//
// Partitions have a fixed capacity, which saves a pass to count. What does not fit, as the rows of
// a hot key do not, is sent to the overflow buffer.
#pragma once

#include "dfcuda/bulk/pairs.cuh"

namespace dfcuda {

using PartitionTile = ThreadPairs<PARTITION_BYTES / sizeof(Pair)>;

// A block collects its pairs in shared memory, in a bin for each branch, so that each partition
// gets one run of whole vectors. A pair that finds its bin full goes to its place in the run alone.
class Scatter {
public:
  // The branches are the partitions of `args.to` from `first` on.
  DFCUDA_FN Scatter(const PartitionArgs& args, u32 first)
      : args(args), first(first), fan_out(u32(args.fan_out)), bin_pairs(u32(args.bin_pairs)) {}

  // Pairs of other partitions are dropped.
  DFCUDA_FN void run(PartitionTile& held) const {
    if (thread_rank() < fan_out)
      counts()[thread_rank()] = 0;
    block_barrier();

    const Table::Buckets buckets{args.table};
    // Each pair's branch in the high half, and its rank there in the low.
    u32 places[PartitionTile::SPAN / BULK_THREADS];
    u32 most = 0;
    held.for_all([&](Pair pair, u32 i) {
      const u32 partition = buckets.home(pair.key_bits) >> u32(args.to.shift);
      const u32 branch = partition - u32(args.to.first) - first;
      const bool is_kept = pair.has_key() & (branch < fan_out);
      // Each lane has a spare counter, which spares a jump.
      const u32 drawn = fetch_add(&counts()[is_kept ? branch : MAX_FAN_OUT + Warp::rank()], 1u);
      const u32 rank = is_kept ? drawn : 0;
      if (is_kept & (rank < bin_pairs))
        bin(branch)[rank] = pair;
      places[i] = opaque(branch << 16 | rank);
      most = greater(most, rank);
    });
    block_barrier();

    if (thread_rank() < fan_out)
      reserve(thread_rank());
    block_barrier();

    if (most >= bin_pairs) {
      held.for_all([&](Pair pair, u32 i) {
        if (const u32 branch = places[i] >> 16, rank = u16(places[i]); rank >= bin_pairs)
          place(branch, rank, pair);
      });
    }
    write_runs();
  }

private:
  static constexpr u32 MAX_FAN_OUT = BULK_THREADS / 2;
  // The lanes that copy a bin together.
  static constexpr u32 TEAM = WARP_LANES / 2;

  // The room that a branch has been given in its partition.
  struct alignas(16) Run {
    Pair* pairs;
    u32 room;
    // Of the bin, that fit.
    u32 vectors;
  };
  static_assert(sizeof(Run) + sizeof(u32) == BRANCH_BYTES);

  const PartitionArgs& args;
  const u32 first, fan_out, bin_pairs;

  DFCUDA_FN Pair* bin(u32 branch) const {
    return reinterpret_cast<Pair*>(shared_memory()) + branch * bin_pairs;
  }
  static DFCUDA_FN u32* counts() {
    return reinterpret_cast<u32*>(shared_memory() + BIN_BYTES * BULK_THREADS);
  }
  static DFCUDA_FN Run* runs() {
    return reinterpret_cast<Run*>(counts() + MAX_FAN_OUT + WARP_LANES);
  }

  DFCUDA_FN void place(u32 branch, u32 rank, Pair pair) const {
    if (const Run run = runs()[branch]; rank < run.room)
      run.pairs[rank] = pair;
    else if (pair.has_key())
      append_overflow(args.overflow, pair);
  }

  // Pads the branch's run to whole vectors, and takes room for it.
  DFCUDA_FN void reserve(u32 branch) const {
    const u32 count = counts()[branch], padded = (count + VECTOR_PAIRS - 1) & -VECTOR_PAIRS;
    const u32 capacity = u32(args.to.capacity), binned = lesser(padded, bin_pairs);
    const u32 position = count ? fetch_add(&args.to.counts[first + branch], padded) : capacity;
    const u32 room = capacity - lesser(position, capacity);
    runs()[branch] = {pairs_of(args.to, first + branch) + position, room,
                      lesser(binned, room) / VECTOR_PAIRS};
    if (padded != count && count < bin_pairs)
      bin(branch)[count] = Pair::vacant();
    else if (padded != count)
      place(branch, count, Pair::vacant());
    DFCUDA_NO_UNROLL
    for (u32 rank = room; rank < binned; ++rank)
      place(branch, rank, bin(branch)[rank]);
  }

  DFCUDA_FN void write_runs() const {
    DFCUDA_NO_UNROLL
    for (u32 branch = thread_rank() / TEAM; branch < fan_out; branch += BULK_THREADS / TEAM) {
      const Run run = runs()[branch];
      DFCUDA_NO_UNROLL
      for (u32 vector = thread_rank() % TEAM; vector < run.vectors; vector += TEAM)
        reinterpret_cast<Vector*>(run.pairs)[vector] =
            reinterpret_cast<const Vector*>(bin(branch))[vector];
    }
  }
};

DFCUDA_BOUNDED_KERNEL(partition_rows, PartitionArgs, BULK_THREADS, 3) {
  PartitionTile held(args.pairs, u64(block_rank()) * PartitionTile::SPAN);
  // This key would pass for padding.
  bool has_marker = false;
  held.for_all([&](Pair pair, u32) { has_marker |= !pair.has_key(); });
  if (has_marker && args.to.first == 0) {
    held.for_each([&](Pair pair, u32) {
      if (!pair.has_key())
        append_overflow(args.overflow, pair);
    });
  }
  Scatter(args, 0).run(held);
}

// Splits the partitions of `from` that those of `to` come from. Each has as many blocks as it would
// need if it were full.
DFCUDA_BOUNDED_KERNEL(repartition, PartitionArgs, BULK_THREADS, 3) {
  constexpr u32 SPAN = PartitionTile::SPAN;
  const u32 partition_blocks = (u32(args.from.capacity) + SPAN - 1) / SPAN;
  const u32 parent = block_rank() / partition_blocks,
            start = block_rank() % partition_blocks * SPAN;
  const u64 first_parent = args.to.first >> (args.from.shift - args.to.shift);
  const u32 index = u32(first_parent - args.from.first) + parent;
  if (const u32 size = size_of(args.from, index); start < size) {
    PartitionTile held(pairs_of(args.from, index) + start, size - start);
    Scatter(args, parent * u32(args.fan_out)).run(held);
  }
}

} // namespace dfcuda
