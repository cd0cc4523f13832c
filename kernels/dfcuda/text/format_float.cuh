// The cast from a float to the shortest string that reads back as the same.
#pragma once

#include "dfcuda/sql/arena.cuh"
#include "dfcuda/text/parse_float.cuh"

namespace dfcuda::sql {

// A natural number. All those of one conversion use the same number of words.
struct BigNumber {
  static constexpr i32 SPARE_BITS = 64, MAX_WORDS = (1074 + SPARE_BITS) / 32 + 1;
  u32 words[MAX_WORDS];
  i32 used;

  DFCUDA_FN BigNumber(u64 value, i32 shift, i32 used) : used(used) {
    const u128 shifted = u128(value) << shift % 32;
    DFCUDA_NO_UNROLL
    for (i32 at = 0, place = -(shift / 32); at < used; ++at, ++place)
      words[at] = place >= 0 && place < 4 ? u32(shifted >> 32 * place) : 0;
  }

  DFCUDA_FN void times_ten() {
    u64 carry = 0;
    DFCUDA_NO_UNROLL
    for (i32 at = 0; at < used; ++at)
      carry += u64(10) * words[at], words[at] = u32(carry), carry >>= 32;
  }

  DFCUDA_FN void subtract(const BigNumber& other) {
    i64 carry = 0;
    DFCUDA_NO_UNROLL
    for (i32 at = 0; at < used; ++at)
      carry += i64(words[at]) - other.words[at], words[at] = u32(carry), carry >>= 32;
  }
};

// The sign of a + times * b - c.
DFCUDA_CALLED_FN i32 sign_of(const BigNumber& a, u32 times, const BigNumber& b,
                             const BigNumber& c) {
  i64 carry = 0;
  u32 any = 0;
  DFCUDA_NO_UNROLL
  for (i32 at = 0; at < a.used; ++at)
    carry += a.words[at] + i64(times) * b.words[at] - c.words[at], any |= u32(carry), carry >>= 32;
  return carry < 0 ? -1 : carry > 0 || any != 0;
}

// 0.digits * 10^point.
struct ShortestDigits {
  u64 digits;
  i32 count, point;
};

// Steele and White's free-format algorithm, which needs no table. `bits` are finite and above zero.
DFCUDA_CALLED_FN ShortestDigits shortest_digits(u64 bits, FloatFormat format) {
  const u64 implied = u64(1) << (format.mantissa_bits - 1), biased = bits / implied;
  const u64 mantissa = bits % implied + (biased > 0 ? implied : 0);
  const i32 exponent = format.least_exponent + (biased > 0 ? i32(biased) - 1 : 0);
  const i32 up = greater(exponent, 0), down = up - exponent;
  const i32 used = (up + down + BigNumber::SPARE_BITS) / 32 + 1;
  // The float is rest / unit. Numbers read back as it from `below` less to `ratio * below` more,
  // and at those two ends only if it is even.
  const u32 ratio = mantissa == implied && biased > 1 ? 2 : 1;
  const i32 is_odd = mantissa % 2;
  BigNumber rest(mantissa, up + ratio, used), unit(1, down + ratio, used), below(1, up, used);
  const auto may_round_up = [&] { return sign_of(rest, ratio, below, unit) >= is_odd; };

  constexpr i32 LOG_OF_TWO = 78913, LOG_SHIFT = 18;
  const i32 top_bit = exponent + 63 - i32(leading_zeros(mantissa));
  ShortestDigits out{0, 0, (top_bit * LOG_OF_TWO >> LOG_SHIFT) + 1};
  for (i32 left = out.point; left > 0; --left)
    unit.times_ten();
  for (i32 left = out.point; left < 0; ++left)
    rest.times_ten(), below.times_ten();
  for (; may_round_up(); ++out.point)
    unit.times_ten();

  for (bool is_near = false; !is_near; ++out.count) {
    rest.times_ten(), below.times_ten();
    for (out.digits *= 10; sign_of(rest, 0, rest, unit) >= 0; ++out.digits)
      rest.subtract(unit);
    const bool goes_down = sign_of(below, 0, below, rest) >= is_odd, goes_up = may_round_up();
    // If both will do, the nearer, and of two equally near the even one.
    out.digits +=
        goes_up && (!goes_down || sign_of(rest, 1, rest, unit) >= i32(1 - out.digits % 2));
    is_near = goes_down || goes_up;
  }
  return out;
}

// As Arrow writes it: 12.0, 0.0012, 1e30 or 1.2e-30.
DFCUDA_CALLED_FN Text float_text(Status* status, u64 bits, bool is_wide) {
  const FloatFormat format = FloatFormat::of(is_wide);
  const u64 sign = u64(1) << (is_wide ? 63 : 31), magnitude = bits & ~sign;
  const bool is_nan = magnitude > format.infinity, is_finite = magnitude < format.infinity;
  const ShortestDigits shortest =
      is_finite && magnitude > 0 ? shortest_digits(magnitude, format) : ShortestDigits{0, 1, 1};
  const bool is_plain = is_wide ? shortest.point > -5 && shortest.point <= 16
                                : shortest.point > -6 && shortest.point <= 13;

  // From the end.
  u8 bytes[24];
  u32 first = sizeof(bytes);
  const auto prepend = [&](u8 byte) { bytes[--first] = byte; };
  if (is_finite) {
    if (!is_plain) {
      const i32 exponent = shortest.point - 1;
      for (u32 rest = exponent < 0 ? -exponent : exponent; rest > 0; rest /= 10)
        prepend('0' + rest % 10);
      if (exponent < 0)
        prepend('-');
      prepend('e');
    }
    const i32 point = is_plain ? shortest.point : 1;
    const i32 last = greater(shortest.count - 1, is_plain ? point : 0);
    u64 digits = shortest.digits;
    DFCUDA_NO_UNROLL
    for (i32 place = last; place >= lesser(point - 1, 0); --place) {
      prepend('0' + (place < shortest.count ? digits % 10 : 0));
      digits /= place < shortest.count ? 10 : 1;
      if (place == point)
        prepend('.');
    }
  } else {
    prepend(is_nan ? 'N' : 'f'), prepend(is_nan ? 'a' : 'n'), prepend(is_nan ? 'N' : 'i');
  }
  if (bits & sign && !is_nan)
    prepend('-');
  return make_text(status, [&](TextWriter& out) {
    DFCUDA_NO_UNROLL
    for (u32 at = first; at < sizeof(bytes); ++at)
      out.put(bytes[at]);
  });
}

template <class, class T> DFCUDA_FN Nullable<Text> format_float(Status* status, Nullable<T> x) {
  return x.valid ? some(float_text(status, to_bits(x.value), is_same<T, f64>)) : null<Text>();
}

} // namespace dfcuda::sql
