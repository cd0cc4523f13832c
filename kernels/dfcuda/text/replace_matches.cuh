// Replaces a regular expression's matches, by the automata of src/functions/text/captures.rs.
#pragma once

#include "dfcuda/sql/arena.cuh"
#include "dfcuda/sql/text.cuh"
#include "dfcuda/text/automaton.cuh"

namespace dfcuda::sql {

struct Matcher {
  Text text;
  // The backward automaton's state at each byte, and at the end.
  const u8* live;
  const u8* forward;
  u32 forward_states;

  // The next state, or with `part` 1 the groups' bounds.
  DFCUDA_FN u32 step(u32 state, u64 at, u32 part = 0) const {
    return pair_at(forward, 2 * (pair_at(live, at) * forward_states + state - STATE_START) + part);
  }

  DFCUDA_FN bool matches_at(u64 at) const {
    return (at == text.length || starts_character(text.bytes[at])) &&
           step(STATE_START + (at > 0), at) != STATE_REJECTED;
  }

  // Of the match that starts here. It is empty if it took no part in it.
  DFCUDA_FN Text group(u64 at, u32 number) const {
    u64 begin = 0, end = 0;
    for (u32 state = STATE_START + (at > 0); state >= STATE_START; state = step(state, at++)) {
      const u32 bounds = step(state, at, 1) >> 2 * number;
      begin = bounds & 1 ? at : begin, end = bounds & 2 ? at : end;
    }
    return slice_bytes(text, begin, end);
  }
};

DFCUDA_CALLED_FN TextWriter write_replaced(TextWriter out, Matcher matcher, Text replacement,
                                           bool is_global) {
  u64 copied = 0;
  bool has_matched = false;
  for (u64 at = 0; at <= matcher.text.length && (is_global || !has_matched);) {
    const bool matches = matcher.matches_at(at);
    const u64 length = matches ? matcher.group(at, 0).length : 0;
    // An empty match does not count where the last one ended.
    if (matches && (length > 0 || !has_matched || at > copied)) {
      out.put(slice_bytes(matcher.text, copied, at));
      for (u64 i = 0; i < replacement.length; ++i) {
        const u8 byte = replacement.bytes[i];
        byte < GROUP_REFERENCE ? out.put(byte) : out.put(matcher.group(at, byte - GROUP_REFERENCE));
      }
      copied = at + length, has_matched = true;
    }
    at += length > 0 ? length : 1;
  }
  out.put(slice_bytes(matcher.text, copied, matcher.text.length));
  return out;
}

// Null if the arena has no room.
DFCUDA_CALLED_FN const u8* read_backwards(Status* status, Text table, u32 classes, Text text) {
  u8* live = allocate(status->arena, 2 * (text.length + 1));
  u32 state = 0;
  for (u64 at = text.length; live; --at) {
    live[2 * at] = u8(state), live[2 * at + 1] = u8(state >> 8);
    if (at == 0)
      break;
    state = transition(table, classes, state, table.bytes[text.bytes[at - 1]]);
  }
  return live;
}

template <class>
DFCUDA_FN Nullable<Text> replace_matches(Status* status, Nullable<Text> text,
                                         Nullable<Text> backward, Nullable<u32> classes,
                                         Nullable<Text> forward, Nullable<u32> forward_states,
                                         Nullable<Text> replacement, Truth is_global) {
  const u8* live =
      text.valid ? read_backwards(status, backward.value, classes.value, text.value) : nullptr;
  if (!live)
    return text;
  const Matcher matcher{text.value, live, forward.value.bytes, forward_states.value};
  return some(make_text(status, [&](TextWriter& out) {
    out = write_replaced(out, matcher, replacement.value, is_global.value);
  }));
}

} // namespace dfcuda::sql
