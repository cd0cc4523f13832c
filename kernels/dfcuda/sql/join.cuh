// Probes a join's build side. `accepts(build_row)` compares whole keys and applies the filter.
#pragma once

#include "dfcuda/sql/value.cuh"
#include "dfcuda/table/multimap.cuh"

namespace dfcuda::sql {

DFCUDA_FN RowList candidates(const JoinArgs& join, Nullable<u32> hash) {
  return hash.valid ? rows_with_key(join.rows, hash.value) : RowList{};
}

// Yields each matching build row. With OUTER, a probe row that has none yields NO_ROW once.
template <bool OUTER> class Matches {
public:
  u32 row;

  // `position` is the cursor's. On resuming it names a row that was yielded, which is yielded
  // again; so whether anything matched need not be saved.
  DFCUDA_FN Matches(const JoinArgs& join, Nullable<u32> hash, u32& position)
      : list(candidates(join, hash)), position(position) {}

  template <class Accepts> DFCUDA_FN bool next(Accepts accepts) {
    for (position += yielded; position < list.count; ++position)
      if (accepts(row = list[position]))
        return yielded = true;
    if (OUTER && !yielded) {
      row = NO_ROW;
      return yielded = true;
    }
    position = 0;
    return false;
  }

private:
  const RowList list;
  u32& position;
  bool yielded = false;
};

template <class Accepts>
DFCUDA_FN Truth any_match(const JoinArgs& join, Nullable<u32> hash, Accepts accepts) {
  u32 position = 0;
  return some(Matches<false>(join, hash, position).next(accepts));
}

DFCUDA_FN void mark_matched(const JoinArgs& join, u32 row) {
  if (row != NO_ROW)
    join.matched[row] = 1;
}

DFCUDA_FN Truth was_matched(const JoinArgs& join, u32 row) { return some(join.matched[row] != 0); }

DFCUDA_FN void note_probe(const JoinArgs& join, Nullable<u32> hash) {
  if (!join.notes->saw_row)
    join.notes->saw_row = 1;
  if (!hash.valid)
    join.notes->saw_null = 1;
}

// Whether NULLs leave `key NOT IN (the probe side)` unknown, for the key with this hash.
DFCUDA_FN Truth not_in_is_unknown(const JoinArgs& join, Nullable<u32> hash) {
  return some(join.notes->saw_null || (!hash.valid && join.notes->saw_row));
}

} // namespace dfcuda::sql
