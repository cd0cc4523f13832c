// The sink that stores rows: a join's build side, or rows for the host.
#pragma once

#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

template <class... T> DFCUDA_FN void store_row(const SinkArgs& sink, u64 row, Nullable<T>... xs) {
  [[maybe_unused]] const Target* column = sink.columns;
  (store(*column++, row, xs), ...);
}

// For a launch that gives one row for each source row, to a sink with room for them all.
DFCUDA_FN u64 placed_row(const PipelineArgs& args, u32 row) {
  if (row == args.first)
    args.status->rows = args.sink.len + args.count;
  return args.sink.len + row - args.first;
}

template <class... T>
DFCUDA_FN void place_row(const PipelineArgs& args, u32 row, Nullable<T>... xs) {
  store_row(args.sink, placed_row(args, row), xs...);
}

// NO_ROW if the sink is full.
DFCUDA_FN u32 appended_row(const PipelineArgs& args) {
  const u64 row = fetch_add(&args.status->rows, u64(1));
  return row < args.sink.limit ? u32(row) : NO_ROW;
}

template <class... T> DFCUDA_FN bool append_row(const PipelineArgs& args, Nullable<T>... xs) {
  const u32 row = appended_row(args);
  if (row != NO_ROW)
    store_row(args.sink, row, xs...);
  return row != NO_ROW;
}

} // namespace dfcuda::sql
