// The cast from a string to the nearest float.
#pragma once

#include "dfcuda/text/parse.cuh"

namespace dfcuda::sql {

// Of an IEEE 754 type.
struct FloatFormat {
  // With the one that is implied.
  i32 mantissa_bits;
  // Of the least number above zero.
  i32 least_exponent;
  u64 infinity;

  static DFCUDA_FN FloatFormat of(bool is_wide) {
    return is_wide ? FloatFormat{53, -1074, u64(0x7ff) << 52}
                   : FloatFormat{24, -149, u64(0xff) << 23};
  }
};

// The bits of the float nearest to the digits, with a decimal point before the one at `point`. The
// first that is not 0 is at `first`.
//
// It converts to binary fixed point, with over 64 significant bits, and notes if it drops any. That
// is exact for any number of digits, and needs no table.
DFCUDA_FN u64 nearest_float(Digits digits, i64 first, i64 point, FloatFormat format) {
  constexpr i64 MAX_WHOLE_DIGITS = 310, MAX_LEADING_ZEROS = 330, DIGITS_PER_WORD = 9;
  const i64 zeros = first - point;
  if (zeros > MAX_LEADING_ZEROS || zeros < -MAX_WHOLE_DIGITS)
    return zeros > 0 ? 0 : format.infinity;
  u32 words[3 + MAX_LEADING_ZEROS / DIGITS_PER_WORD];
  const i32 fraction_words = zeros < 0 ? 2 : 3 + zeros / DIGITS_PER_WORD;
  i32 used = 0;
  DFCUDA_NO_UNROLL
  while (used < fraction_words)
    words[used++] = 0;

  bool is_inexact = false;
  for (i64 place = digits.count - 1; place >= point; --place) {
    u64 carry = digits[place];
    DFCUDA_NO_UNROLL
    for (i32 at = fraction_words - 1; at >= 0; --at)
      carry = carry << 32 | words[at], words[at] = carry / 10, carry %= 10;
    is_inexact |= carry != 0;
  }
  for (i64 place = first; place < point; ++place) {
    u64 carry = digits[place];
    DFCUDA_NO_UNROLL
    for (i32 at = fraction_words; at < used; ++at)
      carry += u64(10) * words[at], words[at] = carry, carry >>= 32;
    if (carry != 0)
      words[used++] = carry;
  }

  while (words[used - 1] == 0)
    --used;
  DFCUDA_NO_UNROLL
  for (i32 at = 0; at < used - 3; ++at)
    is_inexact |= words[at] != 0;
  const u128 top = u128(words[used - 1]) << 64 | u64(words[used - 2]) << 32 | words[used - 3];
  const i32 bits = 128 - leading_zeros(words[used - 1]), scale = 32 * (used - 3 - fraction_words);
  const i32 exponent = greater(scale + bits - format.mantissa_bits, format.least_exponent);
  const i32 dropped = lesser(exponent - scale, 127);
  // Ties go to the even one. A mantissa that overflows carries into the exponent.
  const u128 bias = (u128(1) << (dropped - 1)) - !(is_inexact || (top >> dropped & 1));
  const u64 biased = u64(exponent - format.least_exponent) << (format.mantissa_bits - 1);
  return lesser(biased + u64((top + bias) >> dropped), format.infinity);
}

// Whether the rest of the text, in lower case, is the first `length` letters of the word.
DFCUDA_FN bool spells(Text text, u64 at, const char* word, u64 length) {
  bool is_equal = text.length - at == length;
  DFCUDA_NO_UNROLL
  for (u64 i = 0; is_equal && i < length; ++i)
    is_equal = (text.bytes[at + i] | 0x20) == word[i];
  return is_equal;
}

// The bits of an f32 or an f64.
DFCUDA_CALLED_FN Nullable<u64> float_in(Text text, bool is_wide) {
  constexpr i64 MAX_EXPONENT = i64(1) << 40;
  const FloatFormat format = FloatFormat::of(is_wide);
  text = without_space(text);
  u64 at = 0;
  const u64 sign = u64(skip_sign(text, at)) << (is_wide ? 63 : 31);
  if (spells(text, at, "infinity", text.length - at == 3 ? 3 : 8))
    return some(sign | format.infinity);
  if (spells(text, at, "nan", 3))
    return some(sign | format.infinity | u64(1) << (format.mantissa_bits - 2));

  const Digits digits = skip_digits(text, at);
  i64 exponent = 0;
  if (at < text.length && (text.bytes[at] | 0x20) == 'e') {
    const bool is_negative = skip_sign(text, ++at);
    if (at == text.length)
      return null<u64>();
    for (; at < text.length && is_digit(text.bytes[at]); ++at)
      exponent = lesser(10 * exponent + text.bytes[at] - '0', MAX_EXPONENT);
    exponent = is_negative ? -exponent : exponent;
  }
  if (at < text.length || digits.count == 0)
    return null<u64>();
  u64 first = 0;
  while (first < digits.count && digits[first] == 0)
    ++first;
  const i64 point = i64(digits.whole) + exponent;
  return some(sign | (first < digits.count ? nearest_float(digits, first, point, format) : 0));
}

template <class T> DFCUDA_FN Nullable<T> parse_float(Status* status, Nullable<Text> text) {
  if (!text.valid)
    return null<T>();
  const Nullable<u64> bits = float_in(text.value, is_same<T, f64>);
  return bits.valid ? some(from_bits<T>(bits.value)) : fail<T>(status, "parse_float");
}

} // namespace dfcuda::sql
