// Writes the output of literals and matches with a whole block, a tile at a time.
//
// A match repeats earlier output, which may not be written yet. So each byte of the tile first
// notes where it comes from. Pointer jumping then leads those that come from the tile itself to a
// literal or to an earlier tile, and all are copied together.
#pragma once

#include "dfcuda/parquet/block.cuh"

namespace dfcuda::parquet {

constexpr u32 TILE_BYTES = 16 * BULK_THREADS;
// The loads that each thread keeps in flight.
constexpr u32 LOADS = 8;
// A byte's source is a position in the output, counted from the tile's start and so maybe negative.
// Or else it is this, plus a position among the literals.
constexpr u32 FROM_LITERALS = MAX_PAGE_BYTES + 1;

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

// The threads jump with no barrier: whatever a byte's source is at the time, it has that value.
DFCUDA_FN void copy_tile(u8* tile, const u8* literals, u32 count) {
  u32* sources = shared<Sources>();
  for (Round round{0, count}; round.first < count; round.first += LOADS * BULK_THREADS) {
    u32 own[LOADS];
    round.for_each([&](u32 i) { own[i] = round.has(i) ? sources[round.place(i)] : FROM_LITERALS; });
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
        [&](u32 i) { own[i] = (i32(own[i]) < 0 ? tile : literals - FROM_LITERALS)[i32(own[i])]; });
    round.store(tile, own);
  }
  block_barrier();
}

} // namespace dfcuda::parquet
