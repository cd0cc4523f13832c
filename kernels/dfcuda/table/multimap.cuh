// All rows with one key, for one probe however often the key repeats.
#pragma once

#include "dfcuda/table/view.cuh"

namespace dfcuda {

template <class Key> using FirstRows = View<Key, u32, Min>;

// Without `others`, the rows are neighbours.
struct RowList {
  u32 count = 0;
  u32 first = 0;
  const u32* others = nullptr;

  DFCUDA_FN u32 operator[](u32 position) const {
    return position == 0 || !others ? first + position : others[position - 1];
  }
};

DFCUDA_FN RowList rows_from_first(const Multimap& map, u32 first) {
  const u32 others = map.other_count ? map.other_count[first] : 0;
  return {others + 1, first, others ? map.others + (map.others_end[first] - others) : nullptr};
}

template <class Key> DFCUDA_FN RowList rows_with_key(const Multimap& map, Key key) {
  const Lookup<u32> first = FirstRows<Key>(map.table).get(key);
  return first ? rows_from_first(map, first.value) : RowList{};
}

} // namespace dfcuda
