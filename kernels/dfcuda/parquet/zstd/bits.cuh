// ZSTD's bit streams, which are read from their ends. The format is RFC 8878.
#pragma once

#include "dfcuda/parquet/bytes.cuh"

namespace dfcuda::parquet::zstd {

DFCUDA_FN u32 highest_bit(u32 bits) { return 63 - leading_zeros(bits); }

// Past the start it gives any bits, and `left` is negative.
class BackwardBits {
public:
  i32 left = -1;

  // The highest set bit of the last byte marks the end.
  explicit DFCUDA_FN BackwardBits(Bytes bytes) {
    if (bytes.size == 0 || bytes.data[bytes.size - 1] == 0)
      return;
    const u32 misalignment = u32(reinterpret_cast<u64>(bytes.data) % 4);
    left = i32(8 * (bytes.size - 1) + highest_bit(bytes.data[bytes.size - 1]));
    words = reinterpret_cast<const u32*>(bytes.data - misalignment);
    next = (left + 8 * misalignment) / 32, count = (left + 8 * misalignment) % 32;
    bits = u64(words[next]) << 1 << (63 - count);
    load_ahead();
  }

  // After this, 32 bits may be read.
  DFCUDA_FN void refill() {
    if (count <= 32) {
      bits |= u64(ahead) << (32 - count), count += 32;
      load_ahead();
    }
  }

  DFCUDA_FN u32 peek(u32 width) const { return u32(bits >> 1 >> (63 - width)); }
  DFCUDA_FN void skip(u32 width) { bits <<= width, count -= width, left -= i32(width); }

  DFCUDA_FN u32 read(u32 width) {
    const u32 value = peek(width);
    skip(width);
    return value;
  }

private:
  // A word early, so that the one thread that reads does not wait for it.
  DFCUDA_FN void load_ahead() { ahead = --next >= 0 ? words[next] : 0; }

  const u32* words = nullptr;
  i32 next = 0;
  u32 ahead = 0;
  // The next bits are the `count` highest.
  u64 bits = 0;
  u32 count = 0;
};

// The same stream, for several lanes that read at different positions. Before the start it gives
// any bits.
struct BitsAtRandom {
  const u32* words = nullptr;
  i32 begin = 0, end = -1;

  explicit DFCUDA_FN BitsAtRandom(Bytes bytes) {
    if (bytes.size == 0 || bytes.data[bytes.size - 1] == 0)
      return;
    begin = 8 * i32(reinterpret_cast<u64>(bytes.data) % 4);
    end = begin + i32(8 * (bytes.size - 1) + highest_bit(bytes.data[bytes.size - 1]));
    words = reinterpret_cast<const u32*>(bytes.data - begin / 8);
  }

  // The 32 bits from a position that is not past the end.
  DFCUDA_FN u32 word_at(i32 position) const {
    const u32 at = u32(greater(position, 0)), next = lesser(at / 32 + 1, u32(end) / 32);
    return u32((u64(words[next]) << 32 | words[at / 32]) >> at % 32);
  }

  // Moves `position` back over fewer than 32 bits, and returns them.
  DFCUDA_FN u32 read(i32& position, u32 width) const {
    return word_at(position -= i32(width)) & ((1u << width) - 1);
  }
};

} // namespace dfcuda::parquet::zstd
