// Regular expressions, which the host has turned into a deterministic automaton over bytes.
#pragma once

#include "dfcuda/sql/value.cuh"
#include "dfcuda/text/args.cuh"

namespace dfcuda::sql {

DFCUDA_CALLED_FN bool is_accepted(Text table, u32 columns, Text text) {
  constexpr u32 BYTE_VALUES = 256;
  u32 state = STATE_START;
  for (u64 at = 0; state >= STATE_START && at <= text.length; ++at) {
    const u32 column = at < text.length ? table.bytes[text.bytes[at]] : columns - 1;
    const u8* next = table.bytes + BYTE_VALUES + 2 * ((state - STATE_START) * columns + column);
    state = next[0] | next[1] << 8;
  }
  return state == STATE_ACCEPTED;
}

template <class>
DFCUDA_FN Truth matches_regex(Nullable<Text> text, Nullable<Text> table, Nullable<u32> columns) {
  return {text.valid && is_accepted(table.value, columns.value, text.value), text.valid};
}

} // namespace dfcuda::sql
