// Shared with Rust: build.rs translates every args.cuh.
#pragma once

#include "dfcuda/types.cuh"

namespace dfcuda {

// One memory sector: a single lane reads it at the card's full random-access rate.
constexpr u64 BUCKET_BYTES = 32;
// Every byte of an empty table.
constexpr u8 EMPTY_BYTE = 0xFF;

// `buckets` buckets, then one spare slot for the key that looks like the empty marker.
struct TableMemory {
  void* slots;
  u64 buckets;
  u64 probe_cap;
};

struct InsertCounts {
  u64 filled;
  u64 handed_back;
};

// Rows first .. first + count. Without `values`, a row's value is its number.
struct Pairs {
  const void* keys;
  const void* values;
  // A byte for each row, or null. A row with 0 is skipped.
  const u8* validity;
  u64 first;
  u64 count;
};

struct InsertArgs {
  TableMemory table;
  Pairs pairs;
  InsertCounts* counts;
  // Room for a slot for each pair.
  void* handed_back;
  // For Replace: a zeroed word for each slot.
  u32* last_writer;
};

struct MoveArgs {
  TableMemory table;
  const void* slots;
  u64 count;
  InsertCounts* counts;
};

struct LookupArgs {
  TableMemory table;
  const void* keys;
  u64 count;
  void* values;
  u8* found;
};

struct EntriesArgs {
  TableMemory table;
  void* keys;
  void* values;
  u64* count;
};

// The table maps a key to its first row. Its other rows lie together in `others`.
struct Multimap {
  TableMemory table;
  // For a first row: how many others there are, and where they end.
  u32* other_count;
  u32* others_end;
  u32* others;
};

struct MultimapArgs {
  Multimap map;
  Pairs pairs;
  u32* first_row;
  u32* placed;
};

} // namespace dfcuda
