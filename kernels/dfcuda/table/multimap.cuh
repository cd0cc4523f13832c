// All rows with one 32-bit key, for one probe however often the key repeats.
#pragma once

#include "dfcuda/table/view.cuh"

namespace dfcuda {

using FirstRows = View<u32, Min<u32>, RobinHood>;

struct RowList {
  u32 count = 0;
  u32 first = 0;
  const u32* others = nullptr;

  DFCUDA_FN u32 operator[](u32 position) const {
    return position == 0 ? first : others[position - 1];
  }
};

DFCUDA_FN RowList rows_with_key(const Multimap& map, u32 key) {
  const auto found = FirstRows(map.table).find(key);
  if (!found.at)
    return {};
  const u32 first = found.seen.value();
  const u32 others = map.other_count[first];
  return {others + 1, first, others ? map.others + (map.others_end[first] - others) : nullptr};
}

} // namespace dfcuda
