// Reads the input of a bulk call.
#pragma once

#include "dfcuda/table/view.cuh"

namespace dfcuda {

// Calls body(index, key, value) for each valid pair; `index` counts from `pairs.first`.
template <class Table, class Body> DFCUDA_FN void for_each_pair(const Pairs& pairs, Body body) {
  using Value = typename Table::Value;
  for_each_index(pairs.count, [&](u64 index) {
    const u64 row = pairs.first + index;
    if (!pairs.validity || pairs.validity[row])
      body(index, static_cast<const typename Table::Key*>(pairs.keys)[row],
           pairs.values ? static_cast<const Value*>(pairs.values)[row] : Value(row));
  });
}

} // namespace dfcuda
