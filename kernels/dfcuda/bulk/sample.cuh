// Counts how often rows that are drawn at random have the same key.
#pragma once

#include "dfcuda/bulk/pairs.cuh"

namespace dfcuda {

DFCUDA_KERNEL(sample, SampleArgs) {
  const View<u32, u32, Sum, Linear> counts(args.counts);
  const u64 row = multiply_high(mix(grid_rank() + 1), args.pairs.count);
  const bool is_valid = has_row(args.pairs, row);
  u32 earlier = 0;
  if (is_valid) {
    const u32 hash = u32(mix(u64(pair_at(args.pairs, row).key_bits)));
    const auto slot = counts.insert_if_absent(hash, 1);
    if (slot.existed)
      earlier = fetch_add(counts.buckets.at(0)[slot.index].value_address(), 1u);
  }
  const u32 rows = Warp::sum(is_valid), collisions = Warp::sum(earlier);
  if (Warp::rank() == 0) {
    Sum<u64>::apply(&args.sample->rows, rows);
    Sum<u64>::apply(&args.sample->collisions, collisions);
  }
}

} // namespace dfcuda
