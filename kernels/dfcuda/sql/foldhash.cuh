// The hash of DataFusion's HyperLogLog: foldhash 0.2's quality variant, with a fixed seed of 0.
#pragma once

#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

constexpr u64 FOLD_START = 0x082efa98ec4e6c89, FOLD_FINISH = 0x243f6a8885a308d3;
constexpr u64 FOLD_SEED = 0xc0ac29b7c97c50dd, FOLD_SECOND_SEED = 0x3f84d5b5b5470917;

DFCUDA_FN u64 folded_product(u64 a, u64 b) { return a * b ^ u64(u128(a) * b >> 64); }

DFCUDA_FN u64 fold_words(u64 state, u64 low, u64 high) {
  return folded_product(low ^ state, high ^ FOLD_SEED);
}

DFCUDA_CALLED_FN u64 little_endian(const u8* bytes, u32 count) {
  u64 word = 0;
  DFCUDA_NO_UNROLL
  while (count > 0)
    word = word << 8 | bytes[--count];
  return word;
}

DFCUDA_FN u64 fold_short_text(u64 state, const u8* bytes, u64 length) {
  u64 low = 0, high = 0;
  if (length >= 4) {
    const u32 count = length >= 8 ? 8 : 4;
    low = little_endian(bytes, count), high = little_endian(bytes + length - count, count);
  } else if (length > 0) {
    low = bytes[0], high = u64(bytes[length - 1]) << 8 | bytes[length / 2];
  }
  return folded_product(state ^ low, FOLD_SECOND_SEED ^ high);
}

DFCUDA_FN u64 fold_long_text(u64 state, const u8* bytes, u64 length) {
  u64 lanes[] = {state,
                 state + FOLD_SECOND_SEED,
                 state + 0x9216d5d98979fb1b,
                 state + 0xd1310ba698dfb5ac,
                 state + 0x2ffd72dbd01adfb7,
                 state + 0xb8e1afed6a267e96};
  const auto take = [&](u32 lane, u64 low, u64 high) {
    lanes[lane] =
        fold_words(lanes[lane], little_endian(bytes + low, 8), little_endian(bytes + high, 8));
  };
  // Six lanes take all but 256 bytes, and then four all but 128.
  DFCUDA_NO_UNROLL
  for (u32 count = 6, most = 256; count > 2; count -= 2, most /= 2) {
    if (length <= most)
      continue;
    for (; length > most; bytes += 16 * count, length -= 16 * count) {
      DFCUDA_NO_UNROLL
      for (u32 lane = 0; lane < count; ++lane)
        take(lane, 8 * lane, 8 * (count + lane));
    }
    lanes[0] ^= lanes[count - 2], lanes[1] ^= lanes[count - 1];
  }
  // Two work inward from both ends.
  DFCUDA_NO_UNROLL
  for (u32 at = 0; at < 64 && 2 * at <= length; at += 16)
    take(0, at, length - at - 16), take(1, at + 8, length - at - 8);
  return lanes[0] ^ lanes[1];
}

// A narrower integer comes extended with zeros.
template <class> DFCUDA_CALLED_FN Nullable<u64> foldhash_integer(Nullable<i128> x) {
  const u64 state = fold_words(FOLD_START, u64(x.value), u64(u128(x.value) >> 64));
  return {folded_product(state, FOLD_FINISH), x.valid};
}

// Rust ends a `str` with a marker, and other bytes with their length. DataFusion hashes a view that
// holds its string as an integer.
template <class>
DFCUDA_CALLED_FN Nullable<u64> foldhash_text(Nullable<Text> text, Truth is_str, Truth is_view) {
  if (!text.valid)
    return null<u64>();
  const u8* bytes = text.value.bytes;
  const u64 length = text.value.length;
  u64 state = FOLD_START;
  if (is_view.value && length <= 12) {
    const u32 prefix = lesser<u32>(length, 4);
    const u64 low = length | little_endian(bytes, prefix) << 32;
    state = fold_words(state, low, little_endian(bytes + prefix, length - prefix));
  } else {
    state = state >> length % 64 | state << (64 - length % 64) % 64;
    state =
        length <= 16 ? fold_short_text(state, bytes, length) : fold_long_text(state, bytes, length);
    state = fold_words(state, is_str.value ? 0xff : length, 0);
  }
  return some(folded_product(state, FOLD_FINISH));
}

} // namespace dfcuda::sql
