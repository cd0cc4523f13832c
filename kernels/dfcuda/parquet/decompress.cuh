// Decompresses a page with a block of threads. For Snappy and LZ4, that finds a window of sequences
// at once, and then writes their output.
#pragma once

#include "dfcuda/parquet/codecs.cuh"
#include "dfcuda/parquet/matches.cuh"
#include "dfcuda/parquet/zstd/output.cuh"

namespace dfcuda::parquet {

// A longer literal or match is copied by itself, with no window.
constexpr u32 MAX_SHORT_BYTES = 1024;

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
      copy_tile(out + written, in.data, count);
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
      const u32 to_literal = FROM_LITERALS + sequence.literals_at + written - cursor.position;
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
};

DFCUDA_FN void decompress(const DecodeArgs& args, CompressedBytes item) {
  const Bytes in{args.uploaded + item.from, item.from_bytes};
  u8* out = address_of(args, item.to);
  bool is_intact = true;
  if (item.codec == CODEC_SNAPPY)
    is_intact = Decompressor<Snappy>{in, out, item.to_bytes}.run();
  else if (item.codec == CODEC_LZ4)
    is_intact = Decompressor<Lz4>{in, out, item.to_bytes}.run();
  else if (item.codec == CODEC_ZSTD)
    is_intact = zstd::write_frame(args, item, out);
  else
    gather_bytes(out, item.to_bytes, [&](u32 i) { return in.data[i]; });
  if (!is_intact)
    Reporter{args.status, item.owner}(DAMAGED_COMPRESSION);
}

} // namespace dfcuda::parquet
