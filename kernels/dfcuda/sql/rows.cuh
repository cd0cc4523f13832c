// The sink that stores rows: a join's build side, or rows for the host.
#pragma once

#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

template <class... T> DFCUDA_FN void store_row(const SinkArgs& sink, u64 row, Nullable<T>... xs) {
  [[maybe_unused]] const Target* column = sink.columns;
  (store(*column++, row, xs), ...);
}

// For a launch that gives one row for each source row, to a sink with room for them all.
template <class... T>
DFCUDA_FN void place_row(const PipelineArgs& args, u32 row, Nullable<T>... xs) {
  store_row(args.sink, args.sink.len + row - args.first, xs...);
  if (row == args.first)
    args.status->rows = args.sink.len + args.count;
}

// False if the sink is full.
template <class... T> DFCUDA_FN bool append_row(const PipelineArgs& args, Nullable<T>... xs) {
  const u64 row = fetch_add(&args.status->rows, u64(1));
  if (row >= args.sink.limit)
    return false;
  store_row(args.sink, row, xs...);
  return true;
}

} // namespace dfcuda::sql
