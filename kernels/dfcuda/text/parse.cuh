// The cast from a string to an integer, and what those to other numbers share with it.
#pragma once

#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

DFCUDA_FN bool is_space(u8 byte) {
  return byte == ' ' || (byte >= '\t' && byte <= '\r' && byte != '\v');
}

DFCUDA_FN bool is_digit(u8 byte) { return u8(byte - '0') < 10; }

DFCUDA_FN Text without_space(Text text) {
  while (text.length > 0 && is_space(text.bytes[0]))
    ++text.bytes, --text.length;
  while (text.length > 0 && is_space(text.bytes[text.length - 1]))
    --text.length;
  return text;
}

// Whether it was a minus.
DFCUDA_FN bool skip_sign(Text text, u64& at) {
  const u8 byte = at < text.length ? text.bytes[at] : 0;
  at += byte == '-' || byte == '+';
  return byte == '-';
}

// A decimal point may follow the `whole` ones.
struct Digits {
  const u8* bytes;
  u64 whole, count;

  // 0 on either side of them.
  DFCUDA_FN u32 operator[](u64 place) const {
    return place < count ? bytes[place + (place >= whole)] - '0' : 0;
  }
};

DFCUDA_FN Digits skip_digits(Text text, u64& at) {
  Digits digits = {text.bytes + at, 0, 0};
  for (bool is_whole = true; at < text.length; ++at) {
    if (is_digit(text.bytes[at]))
      ++digits.count, digits.whole += is_whole;
    else if (is_whole && text.bytes[at] == '.')
      is_whole = false;
    else
      break;
  }
  return digits;
}

// Digits, with an optional sign and white space around them. A number past 64 bits stays past them.
DFCUDA_CALLED_FN Nullable<i128> integer_in(Text text) {
  text = without_space(text);
  u64 at = 0;
  const bool is_negative = skip_sign(text, at);
  bool valid = at < text.length;
  i128 magnitude = 0;
  for (; valid && at < text.length; ++at) {
    const u8 digit = text.bytes[at] - '0';
    valid = digit < 10;
    magnitude = lesser(10 * magnitude + digit, i128(1) << 65);
  }
  return {is_negative ? -magnitude : magnitude, valid};
}

template <class> DFCUDA_FN Nullable<i128> parse_integer(Status* status, Nullable<Text> text) {
  if (!text.valid)
    return null<i128>();
  const Nullable<i128> number = integer_in(text.value);
  return number.valid ? number : fail<i128>(status, "parse_integer");
}

} // namespace dfcuda::sql
