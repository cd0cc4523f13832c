// Reads numbers from bytes that have no alignment.
#pragma once

#include "dfcuda/platform.cuh"

namespace dfcuda::parquet {

DFCUDA_FN u64 little_endian(const u8* bytes, u32 count, u32 stride = 1) {
  u64 value = 0;
  for (u32 i = 0; i < count; ++i)
    value |= u64(bytes[i * stride]) << 8 * i;
  return value;
}

// Touches only the bytes that hold one of the bits.
DFCUDA_FN u64 read_bits(const u8* bytes, u64 first_bit, u32 count) {
  if (count == 0)
    return 0;
  bytes += first_bit / 8;
  u64 bits = *bytes >> first_bit % 8;
  for (u32 have = 8 - first_bit % 8; have < count; have += 8)
    bits |= u64(*++bytes) << have;
  return bits & ~u64(0) >> (64 - count);
}

struct Bytes {
  const u8* data;
  u32 size;

  DFCUDA_FN Bytes from(u32 at) const { return {data + at, size - at}; }

  // Five bytes from `at`, of which only the first must exist. All others may have any value.
  DFCUDA_FN u64 head(u32 at) const {
    const u32 misalignment = u32(reinterpret_cast<u64>(data + at) % 4);
    const u32* words = reinterpret_cast<const u32*>(data + at - misalignment);
    const u32 next = at + 4 - misalignment < size ? words[1] : 0;
    return (u64(next) << 32 | words[0]) >> 8 * misalignment;
  }
};

// Past the end it gives zeros, and is no longer intact.
struct ByteReader {
  Bytes bytes;
  u32 at = 0;
  bool is_intact = true;

  DFCUDA_FN u32 left() const { return bytes.size - at; }

  // Returns where the skipped bytes start.
  DFCUDA_FN u32 skip(u64 count) {
    const u32 start = at;
    is_intact &= count <= left();
    at = is_intact ? at + u32(count) : bytes.size;
    return start;
  }

  DFCUDA_FN u32 number(u32 count) {
    const u32 start = skip(count);
    return is_intact ? u32(little_endian(bytes.data + start, count)) : 0;
  }

  DFCUDA_FN u64 varint() {
    u64 value = 0;
    u32 byte = 0x80;
    for (u32 shift = 0; shift < 64 && byte >= 0x80; shift += 7) {
      byte = number(1);
      value |= u64(byte & 0x7f) << shift;
    }
    is_intact &= byte < 0x80;
    return value;
  }

  DFCUDA_FN u64 zigzag() {
    const u64 value = varint();
    return value >> 1 ^ (0 - (value & 1));
  }
};

} // namespace dfcuda::parquet
