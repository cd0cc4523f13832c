// Functions of UTF-8 strings.
#pragma once

#include "dfcuda/order.cuh"
#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

// The start of the character after the one at `at`.
DFCUDA_FN u64 next_character(Text text, u64 at) {
  do
    ++at;
  while (at < text.length && (text.bytes[at] & 0xC0) == 0x80);
  return at;
}

// On a mismatch it backtracks only to the latest %, which then takes one more character.
DFCUDA_CALLED_FN bool matches_pattern(Text text, Text pattern) {
  u64 t = 0, p = 0, retry_t = 0, retry_p = 0;
  while (t < text.length) {
    if (p < pattern.length) {
      u8 symbol = pattern.bytes[p++];
      if (symbol == '%') {
        if (p == pattern.length)
          return true;
        retry_t = t;
        retry_p = p;
        continue;
      }
      if (symbol == '_') {
        t = next_character(text, t);
        continue;
      }
      if (symbol == '\\' && p < pattern.length)
        symbol = pattern.bytes[p++];
      if (symbol == text.bytes[t++])
        continue;
    }
    if (retry_p == 0)
      return false;
    t = retry_t = next_character(text, retry_t);
    p = retry_p;
  }
  while (p < pattern.length && pattern.bytes[p] == '%')
    ++p;
  return p == pattern.length;
}

template <class> DFCUDA_FN Truth like(Nullable<Text> text, Nullable<Text> pattern) {
  const bool valid = text.valid && pattern.valid;
  return {valid && matches_pattern(text.value, pattern.value), valid};
}

// The characters numbered begin .. end, counting from 0.
DFCUDA_CALLED_FN Text slice_characters(Text text, i128 begin, i128 end) {
  u64 from = 0;
  i64 character = 0;
  for (; character < begin && from < text.length; ++character)
    from = next_character(text, from);
  u64 to = from;
  for (; character < end && to < text.length; ++character)
    to = next_character(text, to);
  return {text.bytes + from, to - from};
}

// `start` counts from 1, and positions before the first character use up `count`.
template <class>
DFCUDA_FN Nullable<Text> substring(Status* status, Nullable<Text> text, Nullable<i64> start,
                                   Nullable<i64> count) {
  if (!text.valid || !start.valid || !count.valid)
    return null<Text>();
  if (count.value < 0 || start.value == lowest<i64>())
    return fail<Text>(status, "substring");
  return some(slice_characters(text.value, start.value - 1, i128(start.value - 1) + count.value));
}

template <class>
DFCUDA_FN Nullable<Text> substring(Status* status, Nullable<Text> text, Nullable<i64> start) {
  if (start.value < 1 && start.value != lowest<i64>())
    start.value = 1;
  return substring<Text>(status, text, start, some(highest<i64>()));
}

} // namespace dfcuda::sql
