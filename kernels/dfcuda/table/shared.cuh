// A table in a block's shared memory.
#pragma once

#include "dfcuda/table/view.cuh"

namespace dfcuda {

// Declare one as __shared__. It has at least SLOTS slots.
template <class Table, u64 SLOTS> class SharedTable {
public:
  // Empties the table and returns its view. Every thread of the block makes this call.
  DFCUDA_FN Table clear() {
    const Table table(memory, BUCKETS);
    block_barrier();
    table.clear(flat_thread_rank(), flat_block_size());
    block_barrier();
    return table;
  }

private:
  static constexpr u64 BUCKETS = Table::buckets_for(SLOTS);
  alignas(16) u8 memory[Table::bytes_for(BUCKETS)];
};

} // namespace dfcuda
