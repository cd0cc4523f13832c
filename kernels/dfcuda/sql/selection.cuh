// Applies a pipeline's first filters to several rows for each lane, so that many loads are in
// flight, and queues the rows that pass, so that the later steps run on full warps.
#pragma once

#include "dfcuda/sql/value.cuh"
#include "dfcuda/tile.cuh"

namespace dfcuda::sql {

// A queue that lacks one row of a warp's worth has room for all that a warp tests at once.
constexpr u32 LANE_ROWS = QUEUE_ROWS / WARP_LANES - 1;

// One lane's rows, a warp's width apart.
struct Candidates {
  u32 warp_first;
  bool is_kept[LANE_ROWS];

  DFCUDA_FN u32 row(u32 i) const { return warp_first + i * WARP_LANES + lane_rank(); }

  // A row that is out tests the warp's first instead: that costs no memory traffic and no branch.
  DFCUDA_FN u32 tested_row(u32 i) const { return is_kept[i] ? row(i) : warp_first; }

  template <class Test> DFCUDA_FN void keep(Test test) {
    DFCUDA_UNROLL
    for (u32 i = 0; i < LANE_ROWS; ++i)
      is_kept[i] &= is_true(test(tested_row(i)));
  }

  DFCUDA_FN u32 kept() const {
    u32 count = 0;
    for (const bool one : is_kept)
      count += one;
    return count;
  }
};

class Selection {
public:
  DFCUDA_FN explicit Selection(const PipelineArgs& args)
      : args(args), next_item(grid_rank() / WARP_LANES * WARP_LANES * LANE_ROWS) {}

  // Some lanes get no row only when the input has ended, and after that the lanes never meet.
  template <class Select> DFCUDA_FN bool next(u32& row, Select select, bool gives_up) {
    while (end - head < WARP_LANES && next_item < args.count)
      refill(select, gives_up);
    if (end - head >= WARP_LANES)
      warp_barrier();
    const bool has_row = lane_rank() < end - head;
    if (has_row)
      row = queue()[(head + lane_rank()) % QUEUE_ROWS];
    head += lesser(end - head, WARP_LANES);
    return has_row;
  }

private:
  const PipelineArgs& args;
  u64 next_item;
  u32 head = 0, end = 0;

  DFCUDA_FN u32* queue() const {
    return reinterpret_cast<u32*>(shared_memory() + args.queues_at) +
           thread_rank() / WARP_LANES * QUEUE_ROWS;
  }

  template <class Select> DFCUDA_FN void refill(Select select, bool gives_up) {
    const u32 left = u32(args.count - next_item);
    Candidates candidates{u32(args.first + next_item)};
    next_item = Warp::any(gives_up) ? args.count : next_item + grid_size() * LANE_ROWS;
    DFCUDA_UNROLL
    for (u32 i = 0; i < LANE_ROWS; ++i)
      candidates.is_kept[i] = i * WARP_LANES + lane_rank() < left;
    select(candidates);

    warp_barrier();
    DFCUDA_UNROLL
    for (u32 i = 0; i < LANE_ROWS; ++i) {
      const u32 kept = Warp::vote(candidates.is_kept[i]);
      const u32 place = end + count_bits(kept & ((1u << lane_rank()) - 1));
      if (candidates.is_kept[i])
        queue()[place % QUEUE_ROWS] = candidates.row(i);
      end += count_bits(kept);
    }
    warp_barrier();
  }
};

} // namespace dfcuda::sql
