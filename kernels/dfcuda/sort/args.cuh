// Shared with Rust: build.rs translates every args.cuh.
#pragma once

#include "dfcuda/column/args.cuh"

namespace dfcuda {

// How a key's bits are read. Its column's stride gives their width.
constexpr u32 KEY_UNSIGNED = 0;
constexpr u32 KEY_SIGNED = 1;
constexpr u32 KEY_FLOAT = 2;
constexpr u32 KEY_TEXT = 3;

struct KeyColumn {
  MaterializedColumn column;
  u32 kind;
  u16 descending;
  u16 nulls_first;
};

// A key is normalized to this many unsigned parts, the most significant first. The first places its
// NULLs, and a string's bytes follow the last.
constexpr u32 KEY_PARTS = 4;
// After some of a string's bytes, this many bits say how many of them it has.
constexpr u32 LENGTH_BITS = 3;

// The least and the greatest that a part is in any row.
struct PartRange {
  u64 min;
  u64 max;
};

// Some bits of a part's offset from `base`. Past the last part, the string's bytes from `base` on.
struct KeyField {
  u64 base;
  u32 key;
  u32 part;
  u32 shift;
  u32 bits;
};

struct SortArgs {
  const KeyColumn* keys;
  u64 key_count;
  // The rows' numbers, in the order that is known so far.
  u32* order;
  // The rows that are still tied: where each is in `order`, and the number of its tie. Null at
  // first, when all are.
  u64 count;
  const u32* places;
  const u32* ties;
  // Where each tie starts among them, and then the end of the last.
  u32* tie_starts;
  // What this round sorts them by.
  const KeyField* fields;
  u64 field_count;
  u8* words;
  u64 word_bytes;
  u32* rows;
  // What a kernel tells the host.
  u64* report;
  // For each warp's worth of rows: a number for a prefix sum, and a bit for each row.
  u64* marks;
  u32* votes;
  u32* next_places;
  u32* next_ties;
  u32* run_numbers;
  u32* run_starts;
};

// A block has a thread for each digit.
constexpr u32 DIGIT_BITS = 8;
constexpr u32 DIGITS = 256;
constexpr u32 RADIX_TILE = 3072;
constexpr u32 RADIX_SHARED_BYTES = 46112;

struct RadixArgs {
  const u8* words;
  const u32* rows;
  u8* sorted_words;
  u32* sorted_rows;
  u64 count;
  u64 shift;
  // For each digit, a number for each tile.
  u64* offsets;
};

struct RankTiesArgs {
  const u64* words;
  const u32* rows;
  u64* sorted_words;
  u32* sorted_rows;
  u64 count;
  const u32* ties;
  const u32* tie_starts;
};

struct FoldArgs {
  u64 reduction;
  u64 count;
  MaterializedColumn values;
  const u32* begins;
  const u32* ends;
  u8* tree;
  // The first node of the level to build.
  u64 level;
  u8* results;
};

} // namespace dfcuda
