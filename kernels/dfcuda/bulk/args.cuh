// Shared with Rust: build.rs translates every args.cuh.
#pragma once

#include "dfcuda/table/args.cuh"

namespace dfcuda {

// Every byte of an empty table.
constexpr u8 EMPTY_BYTE = 0xFF;

// The lanes that look up one key in buckets of over 32 bytes. More would leave too few reads under
// way.
constexpr u32 WIDE_BUCKET_LANES = 2;
// Bytes of shared memory for each thread that combines.
constexpr u64 CACHE_BYTES = 96;
// Bytes of pairs that each thread holds while it partitions.
constexpr u64 PARTITION_BYTES = 64;
// Bytes of the table in a segment, and of pairs that may come to it, for each thread.
constexpr u64 SEGMENT_BYTES = 64;
constexpr u64 STAGING_BYTES = 80;
constexpr u64 MIN_BUCKET_BYTES = 32;
// Shared memory for block_scan.
constexpr u64 SCAN_BYTES = 256;
// The sketch of distinct keys has 2^12 registers, for an error of 1.6%.
constexpr u64 SKETCH_BITS = 12;

// The distances that stand for slots with no key, when buckets are described.
constexpr u32 VACANT_SLOT = 0xFFFFFFFF;
constexpr u32 ERASED_SLOT = 0xFFFFFFFE;

struct Pairs {
  const void* keys;
  // If null, row i has the value first_value + i * value_step.
  const void* values;
  u64 first_value;
  u64 value_step;
  // A byte for each row, or null. A row with 0 is skipped.
  const u8* validity;
  u64 count;
};

struct LookupArgs {
  TableMemory table;
  const void* keys;
  u64 count;
  // May be null.
  void* values;
  u8* found;
};

struct EraseArgs {
  TableMemory table;
  const void* keys;
  u64 count;
  Changes* changes;
};

struct EntriesArgs {
  TableMemory table;
  u64 first_slot;
  u64 end_slot;
  Overflow entries;
};

struct DescribeArgs {
  TableMemory table;
  u64 first_slot;
  u64 count;
  void* keys;
  void* values;
  u32* distances;
};

struct RehashArgs {
  TableMemory from;
  TableMemory to;
};

// Values are row numbers that count through `earlier`, then `later`.
struct FetchArgs {
  void* slots;
  u64 slot_count;
  const void* earlier;
  u64 earlier_count;
  const void* later;
};

struct CombineArgs {
  Pairs pairs;
  TableMemory combined;

  u64* distinct;
  // Once `distinct` passes this, the work is abandoned. A pair that is handed back makes it do so.
  u64 limit;
};

struct MergeArgs {
  TableMemory table;
  TableMemory combined;
  Changes* changes;
  u64 overwrites;
};

struct SketchArgs {
  Pairs pairs;
  u32* registers;
};

// Partition p holds pairs whose home bucket, shifted right by `shift`, is p.
struct Partitions {
  void* pairs;
  // How many came for each partition, which may be more than its capacity.
  u32* counts;
  u64 capacity;
  u64 shift;
};

struct PartitionArgs {
  TableMemory table;
  // The first pass reads `pairs`, and the others `from`.
  Pairs pairs;
  Partitions from;
  Partitions to;
  u64 fan_out;
  Overflow overflow;
};

struct SegmentArgs {
  TableMemory table;
  Partitions segments;
  Overflow overflow;
  Changes* changes;
};

struct ScanArgs {
  u64* numbers;
  u64 count;
  u64* block_totals;
};

struct MultimapArgs {
  Multimap map;
  Pairs pairs;
  u32* first_row;
  u32* placed;
};

struct ProbeArgs {
  Multimap map;
  Pairs probes;
  // For each probe row: its key's first build row, and how many results it has or where they start.
  u32* first_row;
  u64* offsets;
  // A probe row with matches has at most this many results, and one without has `if_unmatched`.
  u64 max_if_matched;
  u64 if_unmatched;
  // The results to retrieve.
  u64 first;
  u64 count;
  u32* probe_rows;
  u32* build_rows;
};

// A wide key's slot holds its hash and a number. Numbers below `known` are indices into `store`;
// from there on they count the rows of `keys`.
struct WideKeyArgs {
  TableMemory table;
  void* store;
  u64 known;
  const void* keys;
  u64 count;
  u64* slot_of_row;
  // For each row: whether it is the first with a new key, then how many such rows come before it.
  u64* firsts;
  u32* indices;
  u64* absent_count;
};

struct WideValueArgs {
  void* store;
  // Only indices from this one on are written.
  u64 first_written;
  const u32* indices;
  void* values;
  u64 count;
  // For each index: the row that writes it.
  u32* winners;
  u64 last_wins;
};

} // namespace dfcuda
