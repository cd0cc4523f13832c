// Functions that make a string.
#pragma once

#include "dfcuda/sql/arena.cuh"
#include "dfcuda/sql/search.cuh"

namespace dfcuda::sql {

DFCUDA_CALLED_FN Text joined(Status* status, Text a, Text b) {
  if (a.length == 0 || b.length == 0)
    return a.length == 0 ? b : a;
  return make_text(status, [&](TextWriter& out) { out.put(a), out.put(b); });
}

template <class>
DFCUDA_FN Nullable<Text> concatenate(Status* status, Nullable<Text> a, Nullable<Text> b) {
  return a.valid && b.valid ? some(joined(status, a.value, b.value)) : null<Text>();
}

// It skips NULLs.
template <class>
DFCUDA_FN Nullable<Text> append(Status* status, Nullable<Text> a, Nullable<Text> b) {
  return some(joined(status, a.valid ? a.value : Text{}, b.valid ? b.value : Text{}));
}

DFCUDA_CALLED_FN Text replaced(Status* status, Text text, Text from, Text to) {
  if (from.length == 0 || find_first(text, from) == NOT_FOUND)
    return text;
  return make_text(status, [&](TextWriter& out) {
    Text rest = text;
    for (u64 at; (at = find_first(rest, from)) != NOT_FOUND;) {
      out.put(slice_bytes(rest, 0, at)), out.put(to);
      rest = slice_bytes(rest, at + from.length, rest.length);
    }
    out.put(rest);
  });
}

template <class>
DFCUDA_FN Nullable<Text> replace_all(Status* status, Nullable<Text> text, Nullable<Text> from,
                                     Nullable<Text> to) {
  const bool valid = text.valid && from.valid && to.valid;
  return valid ? some(replaced(status, text.value, from.value, to.value)) : null<Text>();
}

DFCUDA_CALLED_FN Text decimal_digits(Status* status, bool is_negative, u64 magnitude) {
  u64 length = is_negative + 1;
  for (u64 rest = magnitude; rest >= 10; rest /= 10)
    ++length;
  u8* bytes = allocate(status->arena, length);
  if (!bytes)
    return {};
  bytes[0] = '-';
  for (u64 at = length; at > is_negative; magnitude /= 10)
    bytes[--at] = '0' + magnitude % 10;
  return {bytes, length};
}

// Of an integer of up to 64 bits.
template <class> DFCUDA_FN Nullable<Text> format_integer(Status* status, Nullable<i128> x) {
  const u64 magnitude = x.value < 0 ? -u64(x.value) : u64(x.value);
  return x.valid ? some(decimal_digits(status, x.value < 0, magnitude)) : null<Text>();
}

// Like Arrow, it drops the last digits of a value that has more than its precision.
DFCUDA_CALLED_FN Text digits_with_point(Status* status, i128 value, u32 precision, u32 scale) {
  constexpr u32 LOW_DIGITS = 19;
  constexpr u64 LOW_LIMIT = 10000000000000000000ull;
  const u128 magnitude = value < 0 ? -u128(value) : u128(value);
  const u64 high = magnitude < LOW_LIMIT ? 0 : u64(magnitude / LOW_LIMIT);
  u64 rest = u64(magnitude) - high * LOW_LIMIT;
  u32 count = high > 0 ? LOW_DIGITS : 0;
  for (u64 top = high > 0 ? high : rest; top > 0; top /= 10)
    ++count;
  const u32 dropped = count - lesser(count, precision);
  count = greater(count, scale + 1);
  const u32 length = (value < 0) + count - dropped + (scale > 0);
  u8* bytes = allocate(status->arena, length);
  if (!bytes)
    return {};
  bytes[0] = '-';
  DFCUDA_NO_UNROLL
  for (u32 place = 0, at = length; place < count; ++place, rest /= 10) {
    rest = place == LOW_DIGITS ? high : rest;
    if (place >= dropped)
      bytes[--at] = '0' + rest % 10;
    if (scale > 0 && place + 1 == dropped + scale)
      bytes[--at] = '.';
  }
  return {bytes, length};
}

template <class>
DFCUDA_FN Nullable<Text> format_decimal(Status* status, Nullable<i128> x, Nullable<u32> precision,
                                        Nullable<u32> scale) {
  return x.valid ? some(digits_with_point(status, x.value, precision.value, scale.value))
                 : null<Text>();
}

} // namespace dfcuda::sql
