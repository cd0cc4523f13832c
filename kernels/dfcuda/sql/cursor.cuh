// A thread's place in a pipeline: the source row, and how far each nested join loop has come.
// When the sink is full the place is saved, and a later launch goes on from exactly there.
#pragma once

#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

template <int LOOPS> class Cursor {
public:
  u32 row;
  u32 position[LOOPS + 1];

  DFCUDA_FN explicit Cursor(const PipelineArgs& args) : args(args), item(grid_rank()) {}

  DFCUDA_FN bool next() {
    if (item >= args.count)
      return false;
    const u32* saved = args.resumed ? args.resumed + item * (LOOPS + 1) : nullptr;
    row = saved ? saved[LOOPS] : u32(args.first + item);
    DFCUDA_UNROLL
    for (int loop = 0; loop < LOOPS; ++loop)
      position[loop] = saved ? saved[loop] : 0;
    item += grid_size();
    return true;
  }

  DFCUDA_FN void suspend() const {
    u32* saved = args.suspended + fetch_add(&args.status->suspended, u64(1)) * (LOOPS + 1);
    saved[LOOPS] = row;
    DFCUDA_UNROLL
    for (int loop = 0; loop < LOOPS; ++loop)
      saved[loop] = position[loop];
  }

private:
  const PipelineArgs& args;
  u64 item;
};

} // namespace dfcuda::sql
