// Functions of UTF-8 strings.
#pragma once

#include "dfcuda/order.cuh"
#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

DFCUDA_FN bool starts_character(u8 byte) { return (byte & 0xC0) != 0x80; }

// The start of the character after the one at `at`.
DFCUDA_FN u64 next_character(Text text, u64 at) {
  do
    ++at;
  while (at < text.length && !starts_character(text.bytes[at]));
  return at;
}

DFCUDA_FN u64 previous_character(Text text, u64 at) {
  do
    --at;
  while (at > 0 && !starts_character(text.bytes[at]));
  return at;
}

DFCUDA_FN Text slice_bytes(Text text, u64 begin, u64 end) {
  return {text.bytes + begin, end - begin};
}

DFCUDA_CALLED_FN u64 count_characters(Text text) {
  u64 count = text.length;
  for (TextWords words(text.bytes, text.length); words.has_next();) {
    const u64 word = words.next(), continuing = word & ~(word << 1) & in_each_byte(0x80);
    count -= count_bits(u32(continuing) | u32(continuing >> 33));
  }
  return count;
}

template <class> DFCUDA_FN Nullable<i64> character_length(Nullable<Text> text) {
  return text.valid ? some(i64(count_characters(text.value))) : null<i64>();
}
template <class> DFCUDA_FN Nullable<i64> octet_length(Nullable<Text> text) {
  return {i64(text.value.length), text.valid};
}

// It is 0 for the empty string.
template <class> DFCUDA_CALLED_FN Nullable<i32> first_code_point(Nullable<Text> text) {
  if (!text.valid || text.value.length == 0)
    return {0, text.valid};
  const u64 length = next_character(text.value, 0);
  u32 code = text.value.bytes[0] & (length == 1 ? 0x7F : 0x7F >> lesser<u64>(length, 4));
  for (u64 at = 1; at < length; ++at)
    code = code << 6 | (text.value.bytes[at] & 0x3F);
  return some(i32(code));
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
  return slice_bytes(text, from, to);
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

// The place that is `count` characters from the start or the end, or else the other end.
DFCUDA_CALLED_FN u64 skip_characters(Text text, i64 count, bool from_end) {
  u64 at = from_end ? text.length : 0;
  for (u64 left = count < 0 ? -u64(count) : count; left && at != (from_end ? 0 : text.length);
       --left)
    at = from_end ? previous_character(text, at) : next_character(text, at);
  return at;
}

// In these two, a negative count says how many characters to drop from the other end.
template <class> DFCUDA_FN Nullable<Text> leftmost(Nullable<Text> text, Nullable<i64> count) {
  if (!text.valid || !count.valid)
    return null<Text>();
  return some(
      slice_bytes(text.value, 0, skip_characters(text.value, count.value, count.value < 0)));
}
template <class> DFCUDA_FN Nullable<Text> rightmost(Nullable<Text> text, Nullable<i64> count) {
  if (!text.valid || !count.valid)
    return null<Text>();
  const u64 begin = skip_characters(text.value, count.value, count.value >= 0);
  return some(slice_bytes(text.value, begin, text.value.length));
}

} // namespace dfcuda::sql
