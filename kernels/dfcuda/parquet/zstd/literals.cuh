// Decodes a block's literals with one warp: a lane makes the Huffman table, and one reads each
// stream.
#pragma once

#include "dfcuda/parquet/block.cuh"
#include "dfcuda/parquet/zstd/fse.cuh"

namespace dfcuda::parquet::zstd {

class LiteralDecoder {
public:
  // Returns whether this lane saw no damage.
  DFCUDA_FN bool decode(const ZstdBlock& block, const u8* frame, u8* out) {
    const u32 lane = Warp::rank(), count = block.literal_count;
    if (block.literals_kind == LITERALS_RLE)
      for (u32 at = lane; at < count; at += WARP_LANES)
        out[at] = frame[block.literals_at];
    if (block.literals_kind <= LITERALS_RLE)
      return true;
    const Bytes bytes{frame, block.literals_end};
    if (lane == 0) {
      ByteReader tree{bytes, block.tree_at};
      has_table = make_table(tree, read_weights(tree));
      streams_at = greater(tree.at, block.literals_at);
    }
    warp_barrier();
    if (!has_table)
      return false;
    ByteReader in{bytes, streams_at};
    if (block.literals_kind == LITERALS_ONE_STREAM)
      return lane > 0 || decode_stream(bytes.from(in.at), out, count);
    if (lane >= 4)
      return true;

    // The sizes of the first three come first.
    u32 before = 0, size = 0;
    for (u32 stream = 0; stream < 3; ++stream) {
      const u32 stream_size = in.number(2);
      before += stream < lane ? stream_size : 0, size = stream == lane ? stream_size : size;
    }
    in.skip(before);
    size = lane < 3 ? size : in.left();
    const u32 start = in.skip(size), each = (count + 3) / 4;
    return in.is_intact && 3 * each <= count &&
           decode_stream({frame + start, size}, out + lane * each,
                         lane < 3 ? each : count - 3 * each);
  }

private:
  static constexpr u32 MAX_CODE_BITS = 11, MAX_WEIGHTS = 255, MAX_WEIGHTS_LOG = 6;

  struct alignas(2) Code {
    u8 literal, bits;
  };

  // Returns how many there are.
  DFCUDA_FN u32 read_weights(ByteReader& in) {
    const u32 header = in.number(1);
    if (header >= 128) {
      for (u32 at = 0; at < header - 127; at += 2) {
        const u32 pair = in.number(1);
        weights[at] = pair >> 4, weights[at + 1] = pair & 15;
      }
      return header - 127;
    }
    const u32 start = in.skip(header);
    ByteReader compressed{{in.bytes.data, in.at}, start};
    distribution.read(compressed, MAX_CODE_BITS + 1, MAX_WEIGHTS_LOG);
    in.is_intact &= compressed.is_intact;
    if (!in.is_intact)
      return 0;
    distribution.make_table(states);

    // Two states take turns, until the bits have run out.
    BackwardBits bits(compressed.bytes.from(compressed.at));
    bits.refill();
    u32 state = bits.read(distribution.log), other = bits.read(distribution.log), count = 0;
    in.is_intact &= bits.left >= 0;
    while (bits.left >= 0 && count + 1 < MAX_WEIGHTS) {
      const State own = states[state];
      bits.refill();
      weights[count++] = own.value, state = other, other = own.next + bits.read(own.next_bits);
    }
    weights[count] = states[state].value;
    in.is_intact &= bits.left < 0;
    return count + 1;
  }

  // The last weight is whatever fills the table.
  DFCUDA_FN bool make_table(const ByteReader& in, u32 count) {
    u32 total = 0;
    for (u32 literal = 0; literal < count; ++literal)
      total += 1u << weights[literal] >> 1;
    if (!in.is_intact || total == 0 || total >= 1u << MAX_CODE_BITS)
      return false;
    code_bits = highest_bit(total) + 1;
    const u32 rest = (1u << code_bits) - total;
    if (count_bits(rest) != 1)
      return false;
    weights[count] = highest_bit(rest) + 1;
    for (u32 weight = 1, at = 0; weight <= code_bits; ++weight)
      for (u32 literal = 0; literal <= count; ++literal)
        for (u32 i = 0; weights[literal] == weight && i < 1u << weight >> 1; ++i)
          codes[at++] = {u8(literal), u8(code_bits + 1 - weight)};
    return true;
  }

  DFCUDA_FN bool decode_stream(Bytes stream, u8* out, u32 count) const {
    BackwardBits bits(stream);
    for (u32 at = 0, width = code_bits; at < count; ++at) {
      bits.refill();
      const Code code = codes[bits.peek(width)];
      bits.skip(code.bits);
      out[at] = code.literal;
    }
    return bits.left == 0;
  }

  State states[1 << MAX_WEIGHTS_LOG];
  Distribution distribution;
  u8 weights[MAX_WEIGHTS + 1];
  // By the next `code_bits` bits of a stream.
  Code codes[1 << MAX_CODE_BITS];
  u32 code_bits, streams_at;
  bool has_table;
};

} // namespace dfcuda::parquet::zstd
