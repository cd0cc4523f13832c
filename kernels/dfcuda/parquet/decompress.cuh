// Decompresses Snappy and LZ4, with a block of threads for each page.
//
// Both are sequences of literal bytes and matches, which repeat earlier output. The block finds a
// window of sequences at once. It then makes their output a tile at a time: each byte notes where
// it comes from, pointer jumping leads those that come from the tile itself to a literal or to an
// earlier tile, and all are copied together.
#pragma once

#include "dfcuda/parquet/codecs.cuh"

namespace dfcuda::parquet {

// A longer literal or match is copied by itself, with no window.
constexpr u32 MAX_SHORT_BYTES = 1024;
constexpr u32 TILE_BYTES = 16 * BULK_THREADS;
// The loads that each thread keeps in flight.
constexpr u32 LOADS = 8;
// A byte's source is a position in the output, counted from the tile's start and so maybe negative.
// Or else it is this, plus a position in the input.
constexpr u32 FROM_INPUT = MAX_PAGE_BYTES + 1;

using Sources = u32[TILE_BYTES];

// One thread's bytes in a round of loads, which starts at `first`.
struct Round {
  u32 first, count;

  DFCUDA_FN u32 place(u32 i) const { return first + thread_rank() + i * BULK_THREADS; }
  DFCUDA_FN bool has(u32 i) const { return place(i) < count; }

  template <class Body> static DFCUDA_FN void for_each(Body body) {
    DFCUDA_UNROLL
    for (u32 i = 0; i < LOADS; ++i)
      body(i);
  }

  DFCUDA_FN void store(u8* to, const u32* bytes) const {
    to += place(0);
    for_each([&](u32 i) {
      if (has(i))
        to[i * BULK_THREADS] = u8(bytes[i]);
    });
  }
};

// `source(i)` is the byte for `to[i]`, and reads none of those written.
template <class Source> DFCUDA_FN void gather_bytes(u8* to, u32 count, Source source) {
  for (Round round{0, count}; round.first < count; round.first += LOADS * BULK_THREADS) {
    u32 bytes[LOADS];
    round.for_each([&](u32 i) { bytes[i] = round.has(i) ? source(round.place(i)) : 0; });
    round.store(to, bytes);
  }
  block_barrier();
}

template <class Codec> struct Decompressor {
  Bytes in;
  u8* out;
  u32 out_size;
  u32 at = 0, written = 0;

  // A thread's next sequence, the end of its segment, and where that sequence's output starts.
  struct Cursor {
    u32 at, end, position;
  };

  DFCUDA_FN bool run() {
    ByteReader preamble{in};
    bool is_intact = Codec::read_preamble(preamble, out_size) && preamble.is_intact;
    for (at = preamble.at; is_intact && at < in.size;) {
      const Sequence next = Codec::parse(in, at, in.head(at), out_size);
      if (next.end == NO_RECORD)
        is_intact = false;
      else if (greater(next.literals, next.match) > MAX_SHORT_BYTES)
        is_intact = copy_long(next);
      else
        is_intact = copy_window();
    }
    return is_intact && written == out_size;
  }

  DFCUDA_FN bool copy_long(Sequence sequence) {
    const u32 match_at = written + sequence.literals, offset = sequence.offset;
    if (sequence.size() > out_size - written || !sequence.has_source(match_at))
      return false;
    const u8 *literals = in.data + sequence.literals_at, *earlier = out + match_at - offset;
    gather_bytes(out + written, sequence.literals, [&](u32 i) { return literals[i]; });
    gather_bytes(out + match_at, sequence.match, [&](u32 i) { return earlier[i % offset]; });
    at = sequence.end, written += sequence.size();
    return true;
  }

  DFCUDA_FN bool copy_window() {
    const Window window(in, at, [this](u32 from, u64 head) {
      const Sequence sequence = Codec::parse(in, from, head, MAX_SHORT_BYTES);
      return Record{sequence.end, sequence.size()};
    });
    if (window.total > out_size - written)
      return false;
    Cursor cursor{window.first, window.segment_end, written + window.before};
    for (const u32 end = written + window.total; written < end;) {
      const u32 count = lesser(end - written, TILE_BYTES);
      if (block_any(!note_sources(cursor, written + count)))
        return false;
      copy_tile(count);
      written += count;
    }
    at = window.end;
    return true;
  }

  // For the bytes of this thread's sequences that lie in the tile.
  DFCUDA_FN bool note_sources(Cursor& cursor, u32 tile_end) const {
    u32* sources = shared<Sources>();
    bool is_intact = true;
    while (cursor.at < cursor.end && cursor.position < tile_end) {
      const Sequence sequence = Codec::parse(in, cursor.at, in.head(cursor.at), MAX_SHORT_BYTES);
      const u32 size = sequence.end == NO_RECORD ? 0 : sequence.size();
      const u32 match_at = cursor.position + sequence.literals, end = cursor.position + size;
      is_intact &= size == 0 || sequence.has_source(match_at);

      const u32 literals = greater(match_at, written) - written;
      const u32 to_literal = FROM_INPUT + sequence.literals_at + written - cursor.position;
      const u32 last = lesser(end, tile_end) - written;
      DFCUDA_NO_UNROLL
      for (u32 byte = greater(cursor.position, written) - written; byte < last; ++byte)
        sources[byte] = byte + (byte < literals ? to_literal : 0 - sequence.offset);
      if (end > tile_end)
        break;
      cursor.at = sequence.end, cursor.position = end;
    }
    return is_intact;
  }

  // The threads jump with no barrier: whatever a byte's source is at the time, it has that value.
  DFCUDA_FN void copy_tile(u32 count) const {
    u32* sources = shared<Sources>();
    u8* tile = out + written;
    for (Round round{0, count}; round.first < count; round.first += LOADS * BULK_THREADS) {
      u32 own[LOADS];
      round.for_each([&](u32 i) { own[i] = round.has(i) ? sources[round.place(i)] : FROM_INPUT; });
      for (u32 nearest = 0; nearest < TILE_BYTES;) {
        nearest = TILE_BYTES;
        round.for_each(
            [&](u32 i) { own[i] = own[i] < TILE_BYTES ? load_word(&sources[own[i]]) : own[i]; });
        round.for_each([&](u32 i) {
          store_word(&sources[round.place(i)], own[i]);
          nearest = lesser(nearest, own[i]);
        });
      }
      // Otherwise each lane would go on by itself.
      warp_barrier();
      round.for_each(
          [&](u32 i) { own[i] = (i32(own[i]) < 0 ? tile : in.data - FROM_INPUT)[i32(own[i])]; });
      round.store(tile, own);
    }
    block_barrier();
  }
};

DFCUDA_FN void decompress(const DecodeArgs& args, CompressedBytes item) {
  const Bytes in{args.uploaded + item.from, item.from_bytes};
  u8* out = address_of(args, item.to);
  bool is_intact = true;
  if (item.codec == CODEC_SNAPPY)
    is_intact = Decompressor<Snappy>{in, out, item.to_bytes}.run();
  else if (item.codec == CODEC_LZ4)
    is_intact = Decompressor<Lz4>{in, out, item.to_bytes}.run();
  else
    gather_bytes(out, item.to_bytes, [&](u32 i) { return in.data[i]; });
  if (!is_intact)
    Reporter{args.status, item.owner}(DAMAGED_COMPRESSION);
}

} // namespace dfcuda::parquet
