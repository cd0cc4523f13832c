// The cast from a string to a decimal, as Arrow does it.
#pragma once

#include "dfcuda/text/parse.cuh"

namespace dfcuda::sql {

// Whether these bytes, the first of which is the highest, are one character of Unicode's white
// space.
DFCUDA_FN bool is_unicode_space(u32 bytes, u32 length) {
  if (length < 3)
    return length == 1 ? bytes == ' ' || bytes - '\t' < 5 : bytes == 0xc285 || bytes == 0xc2a0;
  return bytes == 0xe19a80 || bytes - 0xe28080 < 11 || bytes - 0xe280a8 < 2 || bytes == 0xe280af ||
         bytes == 0xe2819f || bytes == 0xe38080;
}

DFCUDA_CALLED_FN Text without_unicode_space(Text text, bool at_end) {
  for (u32 length = 1, bytes = 0; length <= 3 && length <= text.length; ++length) {
    bytes = at_end ? bytes | text.bytes[text.length - length] << 8 * (length - 1)
                   : bytes << 8 | text.bytes[length - 1];
    if (is_unicode_space(bytes, length))
      text = {text.bytes + (at_end ? 0 : length), text.length - length}, length = bytes = 0;
  }
  return text;
}

// A signed integer that wraps.
struct Int256 {
  u128 low = 0, high = 0;
  bool has_wrapped = false;

  DFCUDA_FN void multiply_add(u32 factor, u32 addend) {
    const u128 first = u128(u64(low)) * factor + addend;
    const u128 second = (low >> 64) * factor + (first >> 64);
    has_wrapped |= high > (~u128(0) >> 1) / 10;
    low = second << 64 | u64(first);
    high = high * factor + (second >> 64);
    has_wrapped |= i128(high) < 0;
  }
};

// Further places than the scale's are rounded, with halves away from zero. Arrow then reads the
// whole part and the places into 256 bits each, and lets their sum wrap.
DFCUDA_CALLED_FN Nullable<i128> decimal_in(Text text, u32 scale) {
  constexpr u32 MAX_DROPPED_PLACES = 76;
  text = without_unicode_space(without_unicode_space(text, false), true);
  u64 at = 0;
  const bool is_negative = skip_sign(text, at);
  const Digits digits = skip_digits(text, at);
  if (at < text.length || digits.count == 0)
    return null<i128>();
  const u64 kept = digits.whole + scale;
  const bool is_rounded = digits.count > kept;

  Int256 value, places;
  bool valid = digits.count <= kept + MAX_DROPPED_PLACES;
  DFCUDA_NO_UNROLL
  for (u64 place = 0; place < kept; ++place) {
    value.multiply_add(10, digits[place]);
    valid &= !value.has_wrapped || (is_rounded && place >= digits.whole);
  }
  if (is_rounded) {
    DFCUDA_NO_UNROLL
    for (u64 place = digits.whole; place < digits.count; ++place)
      places.multiply_add(10, digits[place]);
    value.multiply_add(1, digits[kept] >= 5);
  }
  const i128 result = is_negative ? -value.low : value.low;
  const bool fits =
      is_negative ? value.high == 0 && result <= 0 : i128(value.high) == result >> 127;
  return {result, valid && fits && !places.has_wrapped};
}

template <class>
DFCUDA_FN Nullable<i128> parse_decimal(Status* status, Nullable<Text> text, Nullable<u32> scale) {
  if (!text.valid)
    return null<i128>();
  const Nullable<i128> number = decimal_in(text.value, scale.value);
  return number.valid ? number : fail<i128>(status, "parse_decimal");
}

} // namespace dfcuda::sql
