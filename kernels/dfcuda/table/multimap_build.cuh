// Lays out a multimap's lists, once its table of first rows is frozen.
#pragma once

#include "dfcuda/table/multimap.cuh"
#include "dfcuda/table/pairs.cuh"

namespace dfcuda {

DFCUDA_KERNEL(count_others, MultimapArgs) {
  const FirstRows table(args.map.table);
  for_each_pair<FirstRows>(args.pairs, [&](u64, u32 key, u32 row) {
    const u32 first = args.first_row[row] = table.find(key).seen.value();
    if (first != row)
      fetch_add(&args.map.other_count[first], 1u);
  });
}

// Leaves `others_end` at each list's start; filling the list moves it to the end.
DFCUDA_KERNEL(place_lists, MultimapArgs) {
  for_each_index(args.pairs.count, [&](u64 row) {
    if (const u32 count = args.map.other_count[row])
      args.map.others_end[row] = fetch_add(args.placed, count);
  });
}

DFCUDA_KERNEL(fill_lists, MultimapArgs) {
  for_each_pair<FirstRows>(args.pairs, [&](u64, u32, u32 row) {
    if (const u32 first = args.first_row[row]; first != row)
      args.map.others[fetch_add(&args.map.others_end[first], 1u)] = row;
  });
}

} // namespace dfcuda
