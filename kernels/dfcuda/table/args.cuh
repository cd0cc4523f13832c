// Shared with Rust: build.rs translates every args.cuh.
#pragma once

#include "dfcuda/types.cuh"

namespace dfcuda {

// The greatest prime that a 32-bit bucket number reaches.
constexpr u64 MAX_BUCKETS = 4294967291;

// One memory sector, which a single lane reads at the card's full random-access rate.
constexpr u32 DEFAULT_BUCKET_BYTES = 32;
constexpr u32 DEFAULT_PROBE_CAP = 1024;

struct Extent {
  u64 buckets;
  // (2^64 - 1) / buckets, for the prime capacity.
  u64 reciprocal;
};

// The buckets, then one spare slot for the key that looks like the empty marker.
struct TableMemory {
  void* slots;
  Extent extent;
  u64 probe_cap;
  // Changes the default hash. With one hash for all, a run of one table's entries would crowd into
  // a few buckets of another.
  u64 seed;
};

// A buffer for pairs that found no slot.
struct Overflow {
  void* keys;
  void* values;
  u64 capacity;
  // How many came, which may be more than the capacity.
  u64* count;
};

// What a kernel did to a table, for its owner to read afterwards.
struct Changes {
  u64 filled;
  u64 erased;
  u64 overflowed;
  // Inserts that went past the probe cap.
  u64 long_probes;
  // Free slots that inserts have filled or been promised.
  u64 tickets;
  u64 indices_given;
};

// A table that the Rust API lends to a user's kernel.
struct BorrowedArgs {
  TableMemory table;
  Overflow overflow;
  Changes* changes;
  // How many keys the kernel may add.
  u64 free_slots;
};

// The table maps a key to its first row. Its other rows lie together in `others`.
struct Multimap {
  TableMemory table;
  // For a first row: how many others there are, and where they end. Null if no key repeats.
  u32* other_count;
  u32* others_end;
  u32* others;
};

} // namespace dfcuda
