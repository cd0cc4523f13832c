// Shared with Rust: build.rs translates every args.cuh.
#pragma once

#include "dfcuda/types.cuh"

namespace dfcuda {

// A block of BULK_THREADS works on each page, with this much shared memory for each thread.
constexpr u32 SHARED_BYTES_PER_THREAD = 72;
// Positions within a page then leave a bit free for a flag, and their sums do not wrap.
constexpr u32 MAX_PAGE_BYTES = 0x3fffffff;

// A position is in the scratch buffer, unless it has this bit.
constexpr u64 IN_CHUNK = 0x8000000000000000;

constexpr u32 CODEC_NONE = 0;
constexpr u32 CODEC_SNAPPY = 1;
constexpr u32 CODEC_LZ4 = 2;
constexpr u32 CODEC_ZSTD = 3;

// One warp decodes a ZSTD block's literals, and another its sequences.
constexpr u32 ZSTD_THREADS = 64;
constexpr u32 ZSTD_SHARED_BYTES = 16384;
constexpr u32 ZSTD_BLOCK_BYTES = 131072;
// A decoded sequence has room for offsets below this.
constexpr u32 ZSTD_MAX_OFFSET = 0x4000000;

constexpr u32 LITERALS_RAW = 0;
constexpr u32 LITERALS_RLE = 1;
constexpr u32 LITERALS_ONE_STREAM = 2;
constexpr u32 LITERALS_FOUR_STREAMS = 3;

// Parquet's own numbers.
constexpr u32 ENCODING_PLAIN = 0;
constexpr u32 ENCODING_RLE = 3;
constexpr u32 ENCODING_DELTA_BINARY_PACKED = 5;
constexpr u32 ENCODING_DELTA_LENGTH_BYTE_ARRAY = 6;
constexpr u32 ENCODING_DELTA_BYTE_ARRAY = 7;
constexpr u32 ENCODING_RLE_DICTIONARY = 8;
constexpr u32 ENCODING_BYTE_STREAM_SPLIT = 9;

constexpr u32 VALUE_BOOLEAN = 0;
constexpr u32 VALUE_LITTLE_ENDIAN = 1;
constexpr u32 VALUE_BIG_ENDIAN = 2;
constexpr u32 VALUE_INT96 = 3;
constexpr u32 VALUE_BINARY = 4;
constexpr u32 VALUE_UTF8 = 5;
constexpr u32 VALUE_FLOAT16 = 6;
// These become strings in Arrow's row format, as they do when they are uploaded.
constexpr u32 VALUE_FIXED_BINARY = 7;
constexpr u32 VALUE_DECIMAL256 = 8;
constexpr u32 VALUE_INTERVAL = 9;
// A string's number among the entries of all its column's dictionaries.
constexpr u32 VALUE_CODE = 10;

constexpr u32 DAMAGED_COMPRESSION = 1;
constexpr u32 DAMAGED_LEVELS = 2;
constexpr u32 DAMAGED_VALUES = 3;
constexpr u32 DAMAGED_INDEX = 4;
constexpr u32 DAMAGED_UTF8 = 5;

// In place of the size of a page's definition levels, if its first four bytes give that.
constexpr u32 SIZE_IS_PREFIXED = 0xffffffff;

// How a column's values are stored, and what they become.
struct ValueFormat {
  u32 kind;
  // 0 for booleans, and for byte arrays of any length.
  u32 stored_bytes;
  u32 width;
  // INT96: the nanoseconds in a unit of the timestamp.
  u32 unit;
  // Of a value in the row format, or 0.
  u64 encoded_bytes;
};

// Bytes of the uploaded buffer, and the position that they decompress to.
struct CompressedBytes {
  u64 from;
  u64 to;
  u32 from_bytes;
  u32 to_bytes;
  u32 codec;
  // Which column chunk to blame for damage.
  u32 owner;
  // ZSTD: its blocks, among those of the batch.
  u32 first_block;
  u32 blocks;
};

struct RepeatedOffsets {
  u32 first;
  u32 second;
  u32 third;
};

// A block of a ZSTD frame, as its headers describe it. One that is not compressed has only
// literals.
struct ZstdBlock {
  // Positions in the uploaded buffer and in scratch memory. Those that follow are in the frame.
  u64 frame;
  u64 literals;
  u64 sequences;
  u32 end;
  u32 literals_kind;
  u32 literal_count;
  u32 literals_at;
  u32 literals_end;
  // The Huffman tree is the start of the literals, or an earlier block's.
  u32 tree_at;
  u32 sequence_count;
  // The byte that gives the tables' modes: its own, and that of the block that describes each
  // table.
  u32 modes_at;
  u32 literal_lengths_at;
  u32 offsets_at;
  u32 match_lengths_at;
  u32 owner;
  // Decoding sets these two.
  u32 output_bytes;
  RepeatedOffsets repeated;
};

// Consecutive rows of a decompressed page, and the positions that they decode to.
struct PageRows {
  u64 data;
  u64 values;
  // The dictionary's entries, or for VALUE_CODE the code of its first.
  u64 dictionary;
  // Room for each row's value in the row format.
  u64 encoded;
  // The column's bitmap, which starts out all valid, or 0 if the page has no levels.
  u64 validity;
  u64 first_row;
  // A word of scratch memory for each row, if the page has levels.
  u64 valid_rows;
  // DELTA_BYTE_ARRAY: where its strings go in the heap, which measuring decides.
  u64 in_heap;
  ValueFormat format;
  u32 data_bytes;
  u32 level_bytes;
  u32 encoding;
  u32 dictionary_entries;
  // The page's rows, and which of them to decode.
  u32 rows;
  u32 skip;
  u32 take;
  u32 owner;
};

struct DecodeStatus {
  // The first damage found: its owner in the high half, and its kind in the low.
  u64 damage;
  u64 heap_bytes;
};

struct DecodeArgs {
  // ZstdBlock, CompressedBytes or PageRows, whichever the kernel works on.
  u8* items;
  u64 count;
  const ZstdBlock* zstd_blocks;
  const u8* uploaded;
  u8* scratch;
  u8* chunk;
  // The heap's position in the chunk.
  u64 heap;
  DecodeStatus* status;
};

} // namespace dfcuda
