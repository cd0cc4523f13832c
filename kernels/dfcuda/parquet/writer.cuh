// Converts a page's values, and stores each in its row.
#pragma once

#include "dfcuda/column/args.cuh"
#include "dfcuda/parquet/block.cuh"
#include "dfcuda/parquet/bytes.cuh"

namespace dfcuda::parquet {

DFCUDA_CALLED_FN bool is_utf8(const u8* bytes, u32 length) {
  // The bytes that the character still lacks, and the range of the next. The narrower ranges rule
  // out overlong forms, surrogates and what lies beyond U+10FFFF.
  u32 lacking = 0, low = 0, high = 0;
  bool is_valid = true;
  for (u32 i = 0; i < length; ++i) {
    const u32 byte = bytes[i];
    if (lacking > 0) {
      is_valid &= byte >= low && byte <= high;
      --lacking, low = 0x80, high = 0xbf;
    } else if (byte >= 0x80) {
      is_valid &= byte >= 0xc2 && byte <= 0xf4;
      lacking = byte >= 0xf0 ? 3 : byte >= 0xe0 ? 2 : 1;
      low = byte == 0xe0 ? 0xa0 : byte == 0xf0 ? 0x90 : 0x80;
      high = byte == 0xed ? 0x9f : byte == 0xf4 ? 0x8f : 0xbf;
    }
  }
  return is_valid && lacking == 0;
}

DFCUDA_FN u128 big_endian(const u8* bytes, u32 count, u32 stride) {
  u128 value = count > 0 && bytes[0] >= 0x80 ? ~u128(0) : 0;
  for (u32 i = 0; i < count; ++i)
    value = value << 8 | bytes[i * stride];
  return value;
}

// Nanoseconds of the day, then a Julian day. It wraps, as the `parquet` crate's conversion does.
DFCUDA_CALLED_FN u64 int96_timestamp(const u8* bytes, u32 unit) {
  constexpr i64 JULIAN_EPOCH = 2440588, DAY_NANOSECONDS = 86400000000000;
  const i64 days = i32(little_endian(bytes + 8, 4)) - JULIAN_EPOCH;
  return u64(days) * u64(DAY_NANOSECONDS / unit) + u64(i64(little_endian(bytes, 8)) / unit);
}

// The bits of the float with the same value. A NaN becomes quiet, as in Arrow's cast.
DFCUDA_FN u32 widen_float16(u32 half) {
  const u32 sign = half >> 15 << 31, magnitude = (half & 0x7fff) << 13;
  if ((half & 0x7c00) == 0x7c00)
    return sign | 0x7f800000 | magnitude | (half & 0x3ff ? 1u << 22 : 0);
  if ((half & 0x7c00) == 0)
    return sign | to_bits(f32(half & 0x3ff) * 0x1p-24f);
  return sign | (magnitude + ((127 - 15) << 23));
}

// A 1, and then the bytes. Each signed number is big-endian, with its sign flipped.
DFCUDA_CALLED_FN void write_row_format(u32 kind, u8* to, u32 size, Bytes from, u32 stride) {
  *to++ = 1, --size;
  if (kind == VALUE_INTERVAL) {
    // Of its months, days and milliseconds, Arrow keeps the first or the last two.
    for (u32 i = 0, start = size == 4 ? 0 : 4; i < size; ++i)
      to[i] = from.data[(start + (i ^ 3)) * stride] ^ (i % 4 == 0 ? 0x80 : 0);
    return;
  }
  const u32 padding = size - from.size;
  const u8 sign = from.size > 0 && from.data[0] >= 0x80 ? 0xff : 0;
  for (u32 i = 0; i < size; ++i)
    to[i] = i < padding ? sign : from.data[(i - padding) * stride];
  to[0] ^= kind == VALUE_DECIMAL256 ? 0x80 : 0;
}

// Values are numbered in their page, where NULLs have none. Those in first .. last are wanted.
struct ValueWriter {
  ValueFormat format;
  u8 *values, *encoded;
  const u8* chunk;
  Reporter report;
  u32 first, last;
  // The row of each wanted value, or null if no wanted row is NULL.
  const u32* rows;

  DFCUDA_FN bool wants(u32 number) const { return number >= first && number < last; }

  DFCUDA_FN void store_row(u32 row, u128 bits) const {
    if (format.width == 8)
      reinterpret_cast<u64*>(values)[row] = u64(bits);
    else if (format.width == 4)
      reinterpret_cast<u32*>(values)[row] = u32(bits);
    else if (format.width == 16)
      reinterpret_cast<u128*>(values)[row] = bits;
    else
      values[row] = u8(bits);
  }

  DFCUDA_FN void store(u32 number, u128 bits) const {
    store_row(rows ? rows[number - first] : number - first, bits);
  }

  // A dictionary's entries are converted already. No boolean has one.
  DFCUDA_FN void store_entry(u32 number, const u8* entries, u32 index) const {
    store(number, format.width == 8   ? reinterpret_cast<const u64*>(entries)[index]
                  : format.width == 4 ? reinterpret_cast<const u32*>(entries)[index]
                                      : reinterpret_cast<const u128*>(entries)[index]);
  }

  // A string is not copied, so its bytes must lie in the chunk.
  DFCUDA_FN void store_bytes(u32 number, const u8* bytes, u32 length, u32 stride = 1) const {
    const bool is_sized = format.stored_bytes == 0 || format.stored_bytes == length;
    if (!is_sized || (format.kind == VALUE_BIG_ENDIAN && length > format.width) ||
        (format.kind == VALUE_DECIMAL256 && length >= format.encoded_bytes))
      report(DAMAGED_VALUES);
    else if (format.kind == VALUE_LITTLE_ENDIAN)
      store(number,
            length == 8 ? little_endian(bytes, 8, stride) : little_endian(bytes, 4, stride));
    else if (format.kind == VALUE_BIG_ENDIAN)
      store(number, big_endian(bytes, length, stride));
    else if (format.kind == VALUE_INT96)
      store(number, int96_timestamp(bytes, format.unit));
    else if (format.kind == VALUE_FLOAT16)
      store(number, widen_float16(u32(little_endian(bytes, 2, stride))));
    else if (format.encoded_bytes > 0)
      store_encoded(number, {bytes, length}, stride);
    else if (format.kind == VALUE_UTF8 && !is_utf8(bytes, length))
      report(DAMAGED_UTF8);
    else
      store(number, bit_cast<u128>(TextView{u64(bytes - chunk), length}));
  }

  DFCUDA_FN void store_encoded(u32 number, Bytes bytes, u32 stride) const {
    u8* to = encoded + (number - first) * format.encoded_bytes;
    write_row_format(format.kind, to, u32(format.encoded_bytes), bytes, stride);
    store(number, bit_cast<u128>(TextView{u64(to - chunk), format.encoded_bytes}));
  }

  template <class Body> DFCUDA_FN void for_each_wanted(Body body) const {
    for (u32 number = first + thread_rank(); number < last; number += block_size())
      body(number);
  }
};

} // namespace dfcuda::parquet
