// Drops tombstones where there is no memory for a second table.
#pragma once

#include "dfcuda/table/tombstones.cuh"

namespace dfcuda {

DFCUDA_KERNEL(pull_back, TableMemory) { pull_keys_back(Table(args)); }
DFCUDA_KERNEL(vacate, TableMemory) { vacate_tombstones(Table(args)); }

} // namespace dfcuda
