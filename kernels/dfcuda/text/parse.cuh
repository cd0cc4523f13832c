// Casts from strings.
#pragma once

#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

DFCUDA_FN bool is_space(u8 byte) {
  return byte == ' ' || (byte >= '\t' && byte <= '\r' && byte != '\v');
}

// Digits, with an optional sign and white space around them. A number past 64 bits stays past them.
DFCUDA_CALLED_FN Nullable<i128> integer_in(Text text) {
  u64 at = 0, end = text.length;
  while (at < end && is_space(text.bytes[at]))
    ++at;
  while (at < end && is_space(text.bytes[end - 1]))
    --end;
  const bool is_negative = at < end && text.bytes[at] == '-';
  at += is_negative || (at < end && text.bytes[at] == '+');
  bool valid = at < end;
  i128 magnitude = 0;
  for (; valid && at < end; ++at) {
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
