// Regular expressions, which the host has turned into a deterministic automaton over bytes.
#pragma once

#include "dfcuda/sql/value.cuh"
#include "dfcuda/text/args.cuh"

namespace dfcuda::sql {

// Neither a literal nor the arena is aligned.
DFCUDA_FN u32 pair_at(const u8* bytes, u64 index) {
  return bytes[2 * index] | bytes[2 * index + 1] << 8;
}

DFCUDA_FN u32 transition(Text table, u32 columns, u32 row, u32 column) {
  constexpr u32 BYTE_VALUES = 256;
  return pair_at(table.bytes + BYTE_VALUES, row * columns + column);
}

DFCUDA_CALLED_FN bool is_accepted(Text table, u32 columns, Text text) {
  u32 state = STATE_START;
  for (u64 at = 0; state >= STATE_START && at <= text.length; ++at) {
    const u32 column = at < text.length ? table.bytes[text.bytes[at]] : columns - 1;
    state = transition(table, columns, state - STATE_START, column);
  }
  return state == STATE_ACCEPTED;
}

template <class>
DFCUDA_FN Truth matches_regex(Nullable<Text> text, Nullable<Text> table, Nullable<u32> columns) {
  return {text.valid && is_accepted(table.value, columns.value, text.value), text.valid};
}

} // namespace dfcuda::sql
