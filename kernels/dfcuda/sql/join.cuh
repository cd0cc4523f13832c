// Probes a join's build side. `accepts(build_row)` compares whole keys and applies the filter.
#pragma once

#include "dfcuda/sql/cursor.cuh"
#include "dfcuda/table/multimap.cuh"

namespace dfcuda::sql {

DFCUDA_FN RowList candidates(const JoinArgs& join, Nullable<u32> hash) {
  return hash.valid ? rows_with_key(join.rows, hash.value) : RowList{};
}

// Yields each matching build row, as the cursor's loop LOOP. With OUTER, a probe row that has none
// yields NO_ROW once.
template <int LOOP, bool OUTER> class Matches {
public:
  u32 row;

  // A resumed span starts at a row that was yielded, which is yielded again; so whether anything
  // matched need not be saved. A share could not know it, so an outer loop is never shared.
  template <class Cursor>
  DFCUDA_FN Matches(Cursor& at, const JoinArgs& join, Nullable<u32> hash)
      : list(candidates(join, hash)), span(at.spans[LOOP]) {
    span.end = span.end < list.count ? span.end : list.count;
    if constexpr (!OUTER)
      at.template share_out<LOOP>();
  }

  template <class Accepts> DFCUDA_FN bool next(Accepts accepts) {
    for (span.position += yielded; span.position < span.end; ++span.position)
      if (accepts(row = list[span.position]))
        return yielded = true;
    if (OUTER && !yielded) {
      row = NO_ROW;
      return yielded = true;
    }
    span = {};
    return false;
  }

private:
  const RowList list;
  Span& span;
  bool yielded = false;
};

template <class Accepts>
DFCUDA_FN Truth any_match(const JoinArgs& join, Nullable<u32> hash, Accepts accepts) {
  const RowList list = candidates(join, hash);
  for (u32 position = 0; position < list.count; ++position)
    if (accepts(list[position]))
      return some(true);
  return some(false);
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
