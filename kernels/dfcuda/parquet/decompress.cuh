// Snappy and LZ4, with a block of threads for each page.
//
// Both are sequences of literal bytes and matches, which repeat earlier output. The block finds a
// window of sequences at once. It then makes their output a tile at a time: each byte notes where
// it comes from, pointer jumping leads those that come from the tile itself to a literal or to an
// earlier tile, and all are copied together.
#pragma once

#include "dfcuda/parquet/bytes.cuh"
#include "dfcuda/parquet/records.cuh"

namespace dfcuda::parquet {

// A longer literal or match is copied by itself, with no window.
constexpr u32 MAX_SHORT_BYTES = 1024;
// Each thread's part of a tile, and the loads that it keeps in flight.
constexpr u32 TILE_BYTES_PER_THREAD = 16;
constexpr u32 FROM_INPUT = 1u << 31;

struct Sequence {
  u32 literals_at, literals, match, offset;
  // NO_RECORD if it is cut off, or has a length above the limit.
  u32 end;

  DFCUDA_FN u32 size() const { return literals + match; }
};

struct Snappy {
  static DFCUDA_FN bool read_preamble(ByteReader& in, u32 size) { return in.varint() == size; }

  static DFCUDA_FN Sequence parse(ByteReader in, u32 limit) {
    const u32 tag = in.number(1), kind = tag & 3, count = tag >> 2;
    const u32 extra = in.number(kind == 3 ? 4 : kind != 0 ? kind : count < 60 ? 0 : count - 59);
    Sequence sequence{};
    if (kind == 0) {
      sequence.literals = lesser(count < 60 ? count : extra, limit) + 1;
      sequence.literals_at = in.skip(sequence.literals);
    } else {
      sequence.match = kind == 1 ? (count & 7) + 4 : count + 1;
      sequence.offset = kind == 1 ? (count >> 3) << 8 | extra : extra;
    }
    sequence.end = in.is_intact && sequence.literals <= limit ? in.at : NO_RECORD;
    return sequence;
  }
};

struct Lz4 {
  static DFCUDA_FN bool read_preamble(ByteReader&, u32) { return true; }

  static DFCUDA_FN Sequence parse(ByteReader in, u32 limit) {
    const auto extended = [&](u32 length) {
      for (u32 more = length == 15 ? 255 : 0; more == 255 && length <= limit; length += more)
        more = in.number(1);
      return length;
    };
    const u32 token = in.number(1);
    Sequence sequence{};
    sequence.literals = extended(token >> 4);
    sequence.literals_at = in.skip(sequence.literals);
    // The last sequence has no match.
    if (in.left() > 0) {
      sequence.offset = in.number(2);
      sequence.match = extended(token & 15) + 4;
    }
    const bool fits = sequence.literals <= limit && sequence.match <= limit;
    sequence.end = in.is_intact && fits ? in.at : NO_RECORD;
    return sequence;
  }
};

// `source(i)` is the address of the byte for `to[i]`, and is not among those written.
template <class Source> DFCUDA_FN void gather_bytes(u8* to, u32 count, Source source) {
  for (u32 first = thread_rank(); first < count; first += TILE_BYTES_PER_THREAD * block_size()) {
    u8 bytes[TILE_BYTES_PER_THREAD];
    DFCUDA_UNROLL
    for (u32 i = 0; i < TILE_BYTES_PER_THREAD; ++i)
      if (const u32 at = first + i * block_size(); at < count)
        bytes[i] = *source(at);
    DFCUDA_UNROLL
    for (u32 i = 0; i < TILE_BYTES_PER_THREAD; ++i)
      if (const u32 at = first + i * block_size(); at < count)
        to[at] = bytes[i];
  }
  block_barrier();
}

struct OutputTile {
  // The window's own, which stay in place.
  u32 firsts[PAGE_THREADS];
  // Where the output of each segment's sequences starts.
  u32 starts[PAGE_THREADS];
  u32 sources[PAGE_THREADS * (TILE_BYTES_PER_THREAD + 1)];

  // A position in the output, or in the input with FROM_INPUT. The padding avoids bank conflicts.
  DFCUDA_FN u32& source_of(u32 byte) { return sources[byte + byte / TILE_BYTES_PER_THREAD]; }

  DFCUDA_FN u32 segment_of(u32 position) const {
    u32 segment = 0;
    for (u32 step = block_size() / 2; step > 0; step /= 2)
      segment += starts[segment + step] <= position ? step : 0;
    return segment;
  }
};

template <class Codec> struct Decompressor {
  Bytes in;
  u8* out;
  u32 out_size;
  Reporter report;
  u32 at = 0, written = 0;

  DFCUDA_FN bool run() {
    ByteReader preamble{in};
    bool is_intact = Codec::read_preamble(preamble, out_size) && preamble.is_intact;
    for (at = preamble.at; is_intact && at < in.size;) {
      const Sequence next = Codec::parse({in, at}, out_size);
      if (next.end == NO_RECORD)
        is_intact = false;
      else if (greater(next.literals, next.match) > MAX_SHORT_BYTES)
        is_intact = copy_long(next);
      else
        is_intact = copy_window();
    }
    return is_intact && written == out_size;
  }

  DFCUDA_FN Sequence parse_short(u32 from) const {
    return Codec::parse({in, from}, MAX_SHORT_BYTES);
  }

  DFCUDA_FN bool copy_long(Sequence sequence) {
    const u32 match_at = written + sequence.literals, offset = sequence.offset;
    if (sequence.size() > out_size - written || (sequence.match > 0 && offset - 1 >= match_at))
      return false;
    const u8* literals = in.data + sequence.literals_at;
    gather_bytes(out + written, sequence.literals, [&](u32 i) { return literals + i; });
    gather_bytes(out + match_at, sequence.match,
                 [&](u32 i) { return out + (match_at - offset + i % offset); });
    at = sequence.end, written += sequence.size();
    return true;
  }

  DFCUDA_FN bool copy_window() {
    const Window window(at, in.size, [this](u32 from) {
      const Sequence sequence = parse_short(from);
      return Record{sequence.end, sequence.size()};
    });
    if (window.total > out_size - written)
      return false;
    shared<OutputTile>().starts[thread_rank()] = written + window.before;
    block_barrier();
    for (const u32 end = written + window.total; written < end;) {
      const u32 count = lesser(end - written, TILE_BYTES_PER_THREAD * block_size());
      note_sources(count);
      block_barrier();
      copy_tile(count);
      written += count;
    }
    at = window.end;
    return true;
  }

  DFCUDA_FN void note_sources(u32 count) const {
    OutputTile& tile = shared<OutputTile>();
    const u32 first = thread_rank() * TILE_BYTES_PER_THREAD;
    if (first >= count)
      return;
    const u32 segment = tile.segment_of(written + first);
    u32 start = tile.starts[segment];
    Sequence sequence = parse_short(tile.firsts[segment]);
    bool is_intact = true;
    for (u32 byte = first; byte < lesser(first + TILE_BYTES_PER_THREAD, count); ++byte) {
      const u32 position = written + byte;
      while (position - start >= sequence.size()) {
        start += sequence.size();
        sequence = parse_short(sequence.end);
      }
      const bool is_literal = position - start < sequence.literals;
      const bool is_match = !is_literal && sequence.offset - 1 < position;
      const u32 literal = is_literal ? sequence.literals_at + (position - start) : 0;
      tile.source_of(byte) = is_match ? position - sequence.offset : FROM_INPUT | literal;
      is_intact &= is_literal || is_match;
    }
    if (!is_intact)
      report(DAMAGED_COMPRESSION);
  }

  // The threads jump with no barrier: whatever a byte's source is at the time, it has that value.
  DFCUDA_FN void copy_tile(u32 count) const {
    OutputTile& tile = shared<OutputTile>();
    for (u32 byte = thread_rank(); byte < count; byte += block_size())
      for (u32 source = tile.source_of(byte); source - written < count;) {
        source = load_word(&tile.source_of(source - written));
        store_word(&tile.source_of(byte), source);
      }
    gather_bytes(out + written, count, [&](u32 byte) {
      const u32 source = tile.source_of(byte);
      return source & FROM_INPUT ? in.data + (source - FROM_INPUT) : out + source;
    });
  }
};

DFCUDA_FN void decompress(const DecodeArgs& args, CompressedBytes item) {
  const Bytes in{args.uploaded + item.from, item.from_bytes};
  u8* out = address_of(args, item.to);
  const Reporter report{args.status, item.owner};
  bool is_intact = true;
  if (item.codec == CODEC_SNAPPY)
    is_intact = Decompressor<Snappy>{in, out, item.to_bytes, report}.run();
  else if (item.codec == CODEC_LZ4)
    is_intact = Decompressor<Lz4>{in, out, item.to_bytes, report}.run();
  else
    gather_bytes(out, item.to_bytes, [&](u32 i) { return in.data + i; });
  if (!is_intact)
    report(DAMAGED_COMPRESSION);
}

} // namespace dfcuda::parquet
