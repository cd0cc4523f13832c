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

} // namespace dfcuda::sql
