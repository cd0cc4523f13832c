// Builds each segment of an empty table in shared memory, and writes it out once.
//
// Pairs are placed by counting, in the order of their homes. That is a layout both policies accept,
// and its cost does not rise with the load. Pairs pushed past the segment's end are sent to the
// overflow buffer.
#pragma once

#include "dfcuda/bulk/pairs.cuh"
#include "dfcuda/scan.cuh"

namespace dfcuda {

// What a run of buckets does to the next free position p: it becomes max(p + count, floor).
struct Advance {
  u16 count, floor;

  DFCUDA_FN u32 end() const { return floor; }
  DFCUDA_FN Advance then(Advance later) const {
    return {u16(count + later.count), greater(u16(floor + later.count), later.floor)};
  }
};

class Segment {
public:
  DFCUDA_FN explicit Segment(const SegmentArgs& args)
      : args(args), buckets{args.table}, first_bucket(block_rank() << args.segments.shift),
        bucket_count(lesser(1u << args.segments.shift, buckets.count() - first_bucket)),
        held(static_cast<const Pair*>(args.segments.pairs) + block_rank() * args.segments.capacity,
             lesser(args.segments.counts[block_rank()], u32(args.segments.capacity))) {}

  DFCUDA_FN void build() {
    Advance all = lay_out();
    if (block_any(merge_repeats())) {
      held.for_each([&](Pair& pair, u32 i) { pair = staged()[position(i)]; });
      block_barrier();
      all = lay_out();
    }
    write_out(all);
  }

private:
  static constexpr u32 PAIRS = STAGING_BYTES / sizeof(Pair), SLOTS = Table::Buckets::SLOTS;
  static constexpr u32 THREAD_BUCKETS = SEGMENT_BYTES / MIN_BUCKET_BYTES;

  const SegmentArgs& args;
  const Table::Buckets buckets;
  const u32 first_bucket, bucket_count;
  ThreadPairs<PAIRS> held;
  // Where each pair's bucket starts in the high half, and its rank there in the low.
  u32 places[PAIRS];

  // The segment's slots, and more for the pairs beyond them.
  static DFCUDA_FN Pair* staged() { return reinterpret_cast<Pair*>(shared_memory()); }
  static DFCUDA_FN u32 staging_slots() { return PAIRS * BULK_THREADS; }
  // For each bucket: how many pairs have it as their home, then where they start.
  static DFCUDA_FN u32* starts() { return reinterpret_cast<u32*>(staged() + staging_slots()); }
  static DFCUDA_FN Advance* scan_scratch() {
    return reinterpret_cast<Advance*>(starts() + THREAD_BUCKETS * BULK_THREADS);
  }

  DFCUDA_FN u32 position(u32 i) const { return (places[i] >> 16) + u16(places[i]); }

  DFCUDA_FN Advance lay_out() {
    u32* own = starts() + THREAD_BUCKETS * thread_rank();
    DFCUDA_UNROLL
    for (u32 i = 0; i < THREAD_BUCKETS; ++i)
      own[i] = 0;
    for (u32 index = thread_rank(); index < bucket_count * SLOTS; index += BULK_THREADS)
      staged()[index] = Pair::vacant();
    block_barrier();

    held.for_each([&](Pair pair, u32 i) {
      const u32 bucket = buckets.home(pair.key_bits) - first_bucket;
      places[i] = bucket << 16 | fetch_add(&starts()[bucket], 1u);
    });
    block_barrier();

    const Advance all = counts_to_starts(own);
    block_barrier();

    held.retain([&](Pair pair, u32 i) {
      places[i] = starts()[places[i] >> 16] << 16 | u16(places[i]);
      if (position(i) >= staging_slots())
        return append_overflow(args.overflow, pair), false;
      staged()[position(i)] = pair;
      return true;
    });
    block_barrier();
    return all;
  }

  DFCUDA_FN Advance counts_to_starts(u32* own) const {
    Advance each[THREAD_BUCKETS], mine{};
    DFCUDA_UNROLL
    for (u32 i = 0; i < THREAD_BUCKETS; ++i) {
      const u32 first_slot = (THREAD_BUCKETS * thread_rank() + i) * SLOTS, count = own[i];
      each[i] = {u16(count), u16(count ? first_slot + count : 0)};
      mine = mine.then(each[i]);
    }
    auto [so_far, all] =
        block_scan(mine, scan_scratch(), [](Advance a, Advance b) { return a.then(b); });
    DFCUDA_UNROLL
    for (u32 i = 0; i < THREAD_BUCKETS; ++i) {
      so_far = so_far.then(each[i]);
      own[i] = so_far.end() - each[i].count;
    }
    return all;
  }

  // Equal keys have one home, so they lie close. Each merges into the first, and is let go.
  DFCUDA_FN bool merge_repeats() {
    const u32 present = held.present;
    held.retain([&](Pair pair, u32 i) {
      Pair* first = staged() + (places[i] >> 16);
      Pair* const own = staged() + position(i);
      while (first != own && first->key_bits != pair.key_bits)
        ++first;
      if (first != own)
        Table::Reduction::apply(first->value_address(), pair.value());
      return first == own;
    });
    return held.present != present;
  }

  // The positions from the segment's end to `all.end()` have no gap.
  DFCUDA_FN void write_out(Advance all) const {
    const u32 slots = bucket_count * SLOTS;
    const u128* from = reinterpret_cast<const u128*>(staged());
    u128* to = reinterpret_cast<u128*>(buckets.at(first_bucket));
    for (u32 word = thread_rank(); word < slots * sizeof(Pair) / 16; word += BULK_THREADS)
      to[word] = from[word];
    const u32 end = greater(all.end(), slots);
    for (u32 index = slots + thread_rank(); index < lesser(end, staging_slots());
         index += BULK_THREADS)
      append_overflow(args.overflow, staged()[index]);
    if (thread_rank() == 0)
      fetch_add(&args.changes->filled, u64(all.count - (end - slots)));
  }
};

DFCUDA_BOUNDED_KERNEL(build_segments, SegmentArgs, BULK_THREADS, 2) {
  Segment(args).build();
  if (grid_rank() == 0)
    *Table(args.table).buckets.spare() = Pair::vacant();
}

} // namespace dfcuda
