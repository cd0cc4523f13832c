// Sorts pairs into partitions by their home buckets, with one read and one write for each pass.
//
// Partitions have a fixed capacity, which saves a pass to count. What does not fit, as the rows of
// a hot key do not, is sent to the overflow buffer.
#pragma once

#include "dfcuda/bulk/pairs.cuh"

namespace dfcuda {

constexpr u32 PARTITION_PAIRS = PARTITION_BYTES / sizeof(Pair);

// The block groups its pairs in shared memory, so that each partition gets one run of neighbours.
DFCUDA_FN void scatter(const PartitionArgs& args, ThreadPairs<PARTITION_PAIRS>& held,
                       u32 first_partition) {
  const Table::Buckets buckets{args.table};
  const u32 fan_out = u32(args.fan_out), shift = u32(args.to.shift);
  const auto branch_of = [&](Pair pair) {
    return (buckets.home(pair.key_bits) >> shift) - first_partition;
  };
  Pair* grouped = reinterpret_cast<Pair*>(shared_memory());
  // For each branch: its count, then where it starts in `grouped`. The total comes last.
  u32* starts = reinterpret_cast<u32*>(grouped + PARTITION_PAIRS * BULK_THREADS);
  // What to add to a position in `grouped`, for the position in the branch's partition.
  u32* shifts = starts + fan_out + 1;

  if (thread_rank() <= fan_out)
    starts[thread_rank()] = 0;
  block_barrier();

  u32 places[PARTITION_PAIRS];
  held.retain([&](Pair pair, u32 i) {
    if (!pair.has_key())
      return append_overflow(args.overflow, pair), false;
    const u32 branch = branch_of(pair);
    places[i] = branch << 16 | fetch_add(&starts[branch], 1u);
    return true;
  });
  block_barrier();

  const u32 own_count = thread_rank() < fan_out ? starts[thread_rank()] : 0;
  u32 own_start = 0, own_position = 0;
  if (own_count > 0) {
    own_position = fetch_add(&args.to.counts[first_partition + thread_rank()], own_count);
    own_start = starts[thread_rank()] = fetch_add(&starts[fan_out], own_count);
  }
  block_barrier();

  held.for_each(
      [&](Pair pair, u32 i) { grouped[starts[places[i] >> 16] + u16(places[i])] = pair; });
  if (own_count > 0)
    shifts[thread_rank()] = own_position - own_start;
  block_barrier();

  const u32 total = starts[fan_out], capacity = u32(args.to.capacity);
  Pair* partitions = static_cast<Pair*>(args.to.pairs) + u64(first_partition) * capacity;
  DFCUDA_UNROLL
  for (u32 i = 0; i < PARTITION_PAIRS; ++i) {
    if (const u32 index = i * BULK_THREADS + thread_rank(); index < total) {
      const Pair pair = grouped[index];
      const u32 branch = branch_of(pair), position = shifts[branch] + index;
      if (position < capacity)
        partitions[u64(branch) * capacity + position] = pair;
      else
        append_overflow(args.overflow, pair);
    }
  }
}

DFCUDA_BOUNDED_KERNEL(partition_rows, PartitionArgs, BULK_THREADS, 3) {
  ThreadPairs<PARTITION_PAIRS> held(args.pairs, u64(block_rank()) * BULK_THREADS * PARTITION_PAIRS);
  scatter(args, held, 0);
}

// Each partition of `from` has as many blocks as it would need if it were full.
DFCUDA_BOUNDED_KERNEL(repartition, PartitionArgs, BULK_THREADS, 3) {
  const u32 span = BULK_THREADS * PARTITION_PAIRS, capacity = u32(args.from.capacity);
  const u32 partition_blocks = (capacity + span - 1) / span;
  const u32 partition = block_rank() / partition_blocks,
            first = block_rank() % partition_blocks * span;
  const u32 count = lesser(args.from.counts[partition], capacity);
  if (first >= count)
    return;
  const Pair* pairs = static_cast<const Pair*>(args.from.pairs) + u64(partition) * capacity;
  ThreadPairs<PARTITION_PAIRS> held(pairs + first, count - first);
  scatter(args, held, partition * u32(args.fan_out));
}

} // namespace dfcuda
