// Keeps the pairs that a table did not take, for the host to insert later.
#pragma once

#include "dfcuda/table/view.cuh"

namespace dfcuda {

template <class Slot> DFCUDA_FN void append_overflow(const Overflow& overflow, Slot pair) {
  if (const u64 position = fetch_add(overflow.count, u64(1)); position < overflow.capacity) {
    static_cast<decltype(pair.key())*>(overflow.keys)[position] = pair.key();
    static_cast<decltype(pair.value())*>(overflow.values)[position] = pair.value();
  }
}

// Places a pair that was handed back by a table with a free slot for it, and tells the owner that
// the probe cap was too short.
template <class Table>
DFCUDA_FN Outcome insert_past_cap(const Table& table, typename Table::Slot pair, Changes* changes) {
  if (Table::Tile::rank() == 0)
    fetch_add(&changes->long_probes, u64(1));
  return table.with_probe_cap(MAX_BUCKETS).reinsert(pair).outcome;
}

} // namespace dfcuda
