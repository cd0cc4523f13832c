// One pass of a stable radix sort of words and their rows. Each block counts the digits of one
// tile, a prefix sum turns the counts into places, and the block then scatters its tile there.
// Blocks that run at once write side by side, so L2 puts their short runs together.
#pragma once

#include "dfcuda/column/access.cuh"
#include "dfcuda/scan.cuh"
#include "dfcuda/sort/args.cuh"

namespace dfcuda {

constexpr u32 RADIX_BLOCKS_PER_MULTIPROCESSOR = 4;
constexpr u32 RADIX_WARPS = DIGITS / WARP_LANES;
constexpr u32 RADIX_ITEMS = RADIX_TILE / DIGITS;

// A tile is sorted here first, so that neighbouring threads write neighbouring words.
template <class Word> struct RadixTile {
  Word words[RADIX_TILE];
  u32 rows[RADIX_TILE];
  u32 counts[RADIX_WARPS][DIGITS];
  // What to add to a place in the tile to get the one in the result. It wraps.
  u32 targets[DIGITS];
  u32 warp_totals[RADIX_WARPS];
};
static_assert(sizeof(RadixTile<u64>) == RADIX_SHARED_BYTES);

template <class Word> DFCUDA_FN u32 digit_of(const RadixArgs& args, Word word) {
  return (word >> u32(args.shift)) % DIGITS;
}
DFCUDA_FN u64 tile_begin() { return u64(block_rank()) * RADIX_TILE; }
DFCUDA_FN u32 tile_rows(const RadixArgs& args) {
  return u32(lesser(args.count - tile_begin(), u64(RADIX_TILE)));
}
DFCUDA_FN u64& offset_of_own_digit(const RadixArgs& args) {
  return args.offsets[u64(thread_rank()) * block_count() + block_rank()];
}

template <class Word> DFCUDA_FN void count_digits(const RadixArgs& args) {
  u32* counts = reinterpret_cast<u32*>(shared_memory());
  const u32 count = tile_rows(args);
  Word words[RADIX_ITEMS];
  DFCUDA_UNROLL
  for (u32 item = 0, at = thread_rank(); item < RADIX_ITEMS; ++item, at += DIGITS)
    words[item] = element<Word>(args.words, tile_begin() + lesser(at, count - 1));
  counts[thread_rank()] = 0;
  block_barrier();
  DFCUDA_UNROLL
  for (u32 item = 0, at = thread_rank(); item < RADIX_ITEMS; ++item, at += DIGITS)
    if (at < count)
      fetch_add(&counts[digit_of(args, words[item])], 1u);
  block_barrier();
  offset_of_own_digit(args) = counts[thread_rank()];
}

// Counts each lane's digit, and returns how many of the same the warp had before it.
DFCUDA_FN u32 rank_in_warp(u32* counts, u32 digit) {
  u32 peers = ~0u;
  DFCUDA_UNROLL
  for (u32 bit = 0; bit < DIGIT_BITS; ++bit) {
    const bool is_set = digit >> bit & 1;
    peers &= Warp::vote(is_set) ^ (is_set ? 0 : ~0u);
  }
  const u32 earlier = count_bits(peers & ((1u << Warp::rank()) - 1)), before = counts[digit];
  warp_barrier();
  if (earlier == 0)
    counts[digit] = before + count_bits(peers);
  warp_barrier();
  return before + earlier;
}

// Turns the warps' counts of the thread's own digit into places in the tile.
template <class Word> DFCUDA_FN void place_own_digit(RadixTile<Word>& tile, u32 target) {
  const u32 digit = thread_rank();
  u32 total = 0;
  for (const auto& counts : tile.counts)
    total += counts[digit];
  u32 place = block_sum(total, tile.warp_totals).before;
  tile.targets[digit] = target - place;
  for (auto& counts : tile.counts) {
    const u32 count = counts[digit];
    counts[digit] = place;
    place += count;
  }
}

template <class Word> DFCUDA_FN void scatter_digits(const RadixArgs& args) {
  RadixTile<Word>& tile = *reinterpret_cast<RadixTile<Word>*>(shared_memory());
  const u32 warp = thread_rank() / WARP_LANES;
  const u32 own_first = warp * WARP_LANES * RADIX_ITEMS + Warp::rank();
  const u64 first = tile_begin();
  const u32 count = tile_rows(args), target = u32(offset_of_own_digit(args));
  for (auto& counts : tile.counts)
    counts[thread_rank()] = 0;
  // What fills up the last tile sorts to its end.
  Word words[RADIX_ITEMS];
  u32 rows[RADIX_ITEMS];
  DFCUDA_UNROLL
  for (u32 item = 0, at = own_first; item < RADIX_ITEMS; ++item, at += WARP_LANES)
    words[item] = at < count ? element<Word>(args.words, first + at) : ~Word(0);
  block_barrier();
  u32 ranks[RADIX_ITEMS];
  DFCUDA_UNROLL
  for (u32 item = 0; item < RADIX_ITEMS; ++item)
    if (own_first - Warp::rank() + item * WARP_LANES < count)
      ranks[item] = rank_in_warp(tile.counts[warp], digit_of(args, words[item]));
  // They arrive while the digits are placed.
  DFCUDA_UNROLL
  for (u32 item = 0, at = own_first; item < RADIX_ITEMS; ++item, at += WARP_LANES)
    rows[item] = at < count ? args.rows[first + at] : 0;
  block_barrier();
  place_own_digit(tile, target);
  block_barrier();
  DFCUDA_UNROLL
  for (u32 item = 0, at = own_first; item < RADIX_ITEMS; ++item, at += WARP_LANES)
    if (at < count) {
      const u32 place = tile.counts[warp][digit_of(args, words[item])] + ranks[item];
      tile.words[place] = words[item];
      tile.rows[place] = rows[item];
    }
  block_barrier();
  for (u32 place = thread_rank(); place < count; place += DIGITS) {
    const u32 at = tile.targets[digit_of(args, tile.words[place])] + place;
    reinterpret_cast<Word*>(args.sorted_words)[at] = tile.words[place];
    args.sorted_rows[at] = tile.rows[place];
  }
}

DFCUDA_KERNEL(count_narrow, RadixArgs) { count_digits<u32>(args); }
DFCUDA_KERNEL(count_wide, RadixArgs) { count_digits<u64>(args); }

DFCUDA_BOUNDED_KERNEL(scatter_narrow, RadixArgs, DIGITS, RADIX_BLOCKS_PER_MULTIPROCESSOR) {
  scatter_digits<u32>(args);
}
DFCUDA_BOUNDED_KERNEL(scatter_wide, RadixArgs, DIGITS, RADIX_BLOCKS_PER_MULTIPROCESSOR) {
  scatter_digits<u64>(args);
}

} // namespace dfcuda
