// Numbers groups densely, in order of arrival. A linear table maps a key's hash to its group,
// and the sink's columns hold the whole keys.
#pragma once

#include "dfcuda/sql/arena.cuh"
#include "dfcuda/sql/key.cuh"
#include "dfcuda/sql/rows.cuh"
#include "dfcuda/table/linear.cuh"

namespace dfcuda::sql {

template <class T> DFCUDA_FN bool is_same_key(const Status*, Nullable<T> held, Nullable<T> key) {
  return not_distinct<bool>(held, key).value;
}

DFCUDA_FN bool is_same_key(const Status* status, Nullable<Text> held, Nullable<Text> key) {
  if (held.valid && key.valid && lies_in(status->arena, held.value))
    return equals_fresh(held.value, key.value);
  return not_distinct<bool>(held, key).value;
}

// A group's key is stored before its number is known, and never changes.
template <class T>
DFCUDA_FN bool holds_key(const Status* status, const Target& column, u32 group, Nullable<T> key) {
  const Nullable<T> held{load_fresh_in_parts(static_cast<const T*>(column.values) + group),
                         load_relaxed(column.validity + group) != 0};
  return is_same_key(status, held, key);
}

// Every thread may pass this test at once, so the host leaves room for a grid beyond the limit.
struct WithinLimit : NoCounters {
  const PipelineArgs& args;
  DFCUDA_FN bool admits_key() const { return load_relaxed(&args.status->rows) < args.sink.limit; }
};

// The group that `holds_key`, or else a new one, for which it calls `store_key`. NO_ROW if the sink
// is full.
template <class Holds, class Store>
DFCUDA_FN u32 claim_group(const PipelineArgs& args, u32 hash, Holds holds_key, Store store_key) {
  using Entry = Slot<u32, u32>;
  u32 group;
  const auto is_same = [&](Found<Entry> found) {
    // A slot holds NO_ROW until its owner has stored the key.
    for (group = found.seen.value(); group == NO_ROW;
         group = load_relaxed(found.at->value_address()))
      pause();
    return holds_key(group);
  };
  WithinLimit within_limit{{}, args};

  const Entry entry = Entry::of(hash == Entry::MARKER ? 0 : hash, NO_ROW);
  const auto found = Linear::claim(Buckets<u32, u32, Linear>{args.sink.groups.table}, entry,
                                   within_limit, is_same);
  if (!found.at)
    return NO_ROW;
  if (!found.seen.has_key()) {
    group = u32(fetch_add(&args.status->rows, u64(1)));
    store_key(group);
    fence();
    store_word(found.at->value_address(), group);
  }
  return group;
}

template <class... T> DFCUDA_FN u32 find_group(const PipelineArgs& args, Nullable<T>... key) {
  const auto holds_keys = [&](u32 group) {
    const Target* column = args.sink.columns;
    return (holds_key(args.status, *column++, group, key) && ...);
  };
  return claim_group(args, hash_with_nulls<u32>(key...).value, holds_keys,
                     [&](u32 group) { store_row(args.sink, group, normalize_zero(key)...); });
}

} // namespace dfcuda::sql
