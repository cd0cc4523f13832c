// Counts the rows that pass a place in a pipeline, for EXPLAIN ANALYZE.
#pragma once

#include "dfcuda/sql/value.cuh"
#include "dfcuda/tile.cuh"

namespace dfcuda::sql {

// All lanes of a warp call it. One thread's count may have wrapped below zero.
DFCUDA_FN void add_to_counter(u64* counter, u64 count) {
  for (u32 step = 1; step < WARP_LANES; step *= 2)
    count += Warp::read(count, lane_rank() ^ step);
  if (lane_rank() == 0 && count != 0)
    fetch_add(counter, count);
}

} // namespace dfcuda::sql
