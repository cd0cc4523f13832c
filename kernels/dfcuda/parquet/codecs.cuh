// How Snappy and LZ4 store a sequence: some literal bytes, and then a match.
#pragma once

#include "dfcuda/parquet/records.cuh"

namespace dfcuda::parquet {

struct Sequence {
  u32 literals_at, literals, match, offset;
  // NO_RECORD if it is cut off, or has a length above the limit.
  u32 end;

  DFCUDA_FN u32 size() const { return literals + match; }

  // Whether its match, at this position of the output, repeats bytes that exist.
  DFCUDA_FN bool has_source(u32 match_at) const { return match == 0 || offset - 1 < match_at; }
};

struct Snappy {
  static DFCUDA_FN bool read_preamble(ByteReader& in, u32 size) { return in.varint() == size; }

  // It has no branch, since each lane has another kind of sequence.
  static DFCUDA_FN Sequence parse(Bytes in, u32 at, u64 head, u32 limit) {
    const u32 kind = u32(head) & 3, count = u32(head) >> 2 & 63;
    const u32 extra_bytes = kind == 0 ? greater(count, 59u) - 59 : 1u << kind >> 1;
    const u32 extra = u32(head >> 8) & ~u32(~u64(0) << 8 * extra_bytes);
    Sequence sequence;
    sequence.literals_at = at + 1 + extra_bytes;
    sequence.literals = kind == 0 ? lesser(count < 60 ? count : extra, limit) + 1 : 0;
    sequence.match = kind == 0 ? 0 : kind == 1 ? (count & 7) + 4 : count + 1;
    sequence.offset = kind == 1 ? (count >> 3) << 8 | extra : extra;
    const u32 end = sequence.literals_at + sequence.literals;
    sequence.end = (end <= in.size) & (sequence.literals <= limit) ? end : NO_RECORD;
    return sequence;
  }
};

struct Lz4 {
  static DFCUDA_FN bool read_preamble(ByteReader&, u32) { return true; }

  static DFCUDA_FN Sequence parse(Bytes bytes, u32 at, u64 head, u32 limit) {
    ByteReader in{bytes, at + 1};
    const auto extended = [&](u32 length) {
      for (u32 more = length == 15 ? 255 : 0; more == 255 && length <= limit; length += more)
        more = in.number(1);
      return length;
    };
    Sequence sequence{};
    sequence.literals = extended(u32(head) >> 4 & 15);
    sequence.literals_at = in.skip(sequence.literals);
    // The last sequence has no match.
    if (in.left() > 0) {
      sequence.offset = in.number(2);
      sequence.match = extended(u32(head) & 15) + 4;
    }
    const bool fits = sequence.literals <= limit && sequence.match <= limit;
    sequence.end = in.is_intact && fits ? in.at : NO_RECORD;
    return sequence;
  }
};

} // namespace dfcuda::parquet
