// Builds each segment of an empty table in shared memory, and writes it out once.
//
// Pairs are placed by counting, in the order of their homes. That is a layout both policies accept,
// and its cost does not rise with the load. Pairs pushed past the segment's end are its tail, which
// a second kernel puts at the start of the next.
#pragma once

#include "dfcuda/bulk/repeats.cuh"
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

// The slots of a segment. `index` counts from the first that the launch has.
struct SegmentSlots {
  u32 first_bucket, count;
  Pair* at;

  DFCUDA_FN SegmentSlots(const SegmentArgs& args, u32 index) {
    const Table::Buckets buckets{args.table};
    first_bucket = (u32(args.segments.first) + index) << args.segments.shift;
    count = lesser(1u << args.segments.shift, buckets.count() - first_bucket) * buckets.SLOTS;
    at = buckets.at(first_bucket);
  }
};

class Segment {
public:
  DFCUDA_FN explicit Segment(const SegmentArgs& args)
      : args(args), slots(args, block_rank()),
        held(pairs_of(args.segments, block_rank()), size_of(args.segments, block_rank())) {}

  DFCUDA_FN void build() {
    Advance all;
    DFCUDA_NO_UNROLL
    for (bool merges = args.expects_repeats;; merges = true) {
      if (merges)
        merge_repeats<COUNTER_BYTES / sizeof(u16)>(held, staged(),
                                                   reinterpret_cast<u16*>(groups()));
      const u32 suspects = count_groups(!merges);
      all = find_starts();
      block_barrier();
      const bool fits = all.end() <= u32(args.staging_slots);
      if (fits)
        stage();
      if (merges && !fits) {
        overflow_all();
        all = {};
      }
      if (merges || (fits && !block_any(has_repeat(suspects))))
        break;
    }
    write_out(all);
  }

private:
  // The pairs that have one bucket as their home. They lie together.
  struct Group {
    u16 count, start;
  };
  struct alignas(16) ThreadGroups {
    Group at[SEGMENT_BUCKETS];
  };

  static constexpr u32 PAIRS = STAGING_BYTES / sizeof(Pair);
  // Each lane has one more for its vacant pairs, which spares a branch.
  static constexpr u32 GROUPS = SEGMENT_BUCKETS * BULK_THREADS + WARP_LANES;
  static constexpr u32 COUNTER_BYTES = GROUPS * sizeof(Group) + RepeatFilter::WORDS * sizeof(u32);

  const SegmentArgs& args;
  const SegmentSlots slots;
  ThreadPairs<PAIRS> held;
  // Each pair's group in the high half, and its rank there in the low.
  u32 places[PAIRS];

  static DFCUDA_FN Group* groups() { return reinterpret_cast<Group*>(shared_memory()); }
  static DFCUDA_FN RepeatFilter filter() { return {reinterpret_cast<u32*>(groups() + GROUPS)}; }
  static DFCUDA_FN Advance* scan_scratch() {
    return reinterpret_cast<Advance*>(shared_memory() + COUNTER_BYTES);
  }
  static DFCUDA_FN Pair* staged() {
    return reinterpret_cast<Pair*>(shared_memory() + COUNTER_BYTES + SCAN_BYTES);
  }

  DFCUDA_FN Group group(u32 i) const { return groups()[places[i] >> 16]; }

  // Returns a bit for each pair whose key may have been seen already, if it looks for those.
  DFCUDA_FN u32 count_groups(bool finds_suspects) {
    fill_vectors(groups(), COUNTER_BYTES / VECTOR_BYTES, {});
    fill_vectors(staged(), slots.count / VECTOR_PAIRS, Vector::vacant());
    block_barrier();

    held.for_all([&](Pair pair, u32 i) {
      const u32 home = Table::Buckets{args.table}.home(pair.key_bits) - slots.first_bucket;
      const u32 index = pair.has_key() ? home : GROUPS - 1 - Warp::rank();
      places[i] = opaque(index << 16 | fetch_add(reinterpret_cast<u32*>(groups() + index), 1u));
    });
    u32 suspects = 0;
    if (finds_suspects)
      held.for_all([&](Pair pair, u32 i) { suspects |= u32(filter().add(pair)) << i; });
    block_barrier();
    return opaque(suspects);
  }

  static DFCUDA_FN Advance find_starts() {
    ThreadGroups* const stored = reinterpret_cast<ThreadGroups*>(groups()) + thread_rank();
    ThreadGroups own = *stored;
    const auto advance = [&](u32 i) {
      const u32 first_slot = (SEGMENT_BUCKETS * thread_rank() + i) * Table::Buckets::SLOTS;
      return Advance{own.at[i].count, u16(own.at[i].count ? first_slot + own.at[i].count : 0)};
    };
    Advance mine{};
    DFCUDA_UNROLL
    for (u32 i = 0; i < SEGMENT_BUCKETS; ++i)
      mine = mine.then(advance(i));
    auto [so_far, all] =
        block_scan(mine, scan_scratch(), [](Advance a, Advance b) { return a.then(b); });
    DFCUDA_UNROLL
    for (u32 i = 0; i < SEGMENT_BUCKETS; ++i) {
      so_far = so_far.then(advance(i));
      own.at[i].start = so_far.end() - own.at[i].count;
    }
    *stored = own;
    return all;
  }

  DFCUDA_FN void stage() {
    held.for_all([&](Pair pair, u32 i) {
      if (const u32 position = group(i).start + u16(places[i]); pair.has_key())
        staged()[position] = pair;
    });
    block_barrier();
  }

  // Only a poor hash crowds the end of a segment so.
  DFCUDA_FN void overflow_all() {
    held.for_all([&](Pair pair, u32) {
      if (pair.has_key())
        append_overflow(args.overflow, pair);
    });
  }

  // Of two pairs with one key, one is a suspect, and the other is in its group.
  DFCUDA_FN bool has_repeat(u32 suspects) {
    bool repeats = false;
    held.for_all([&](Pair pair, u32 i) {
      if (suspects >> i & 1 && !repeats) {
        const auto [count, start] = group(i);
        u32 copies = 0;
        DFCUDA_NO_UNROLL
        for (u32 rank = 0; rank < count; ++rank)
          copies += staged()[start + rank].key_bits == pair.key_bits;
        repeats = copies > 1;
      }
    });
    return repeats;
  }

  // The tail has no gap. It takes the place of the pairs that the segment was given.
  DFCUDA_FN void write_out(Advance all) const {
    for (u32 vector = thread_rank(); vector < slots.count / VECTOR_PAIRS; vector += BULK_THREADS)
      reinterpret_cast<Vector*>(slots.at)[vector] =
          reinterpret_cast<const Vector*>(staged())[vector];
    const u32 tail = greater(all.end(), slots.count) - slots.count;
    DFCUDA_NO_UNROLL
    for (u32 index = thread_rank(); index < tail; index += BULK_THREADS)
      pairs_of(args.segments, block_rank())[index] = staged()[slots.count + index];
    if (thread_rank() == 0) {
      args.segments.counts[block_rank()] = tail;
      fetch_add(&args.changes->filled, u64(all.count));
    }
  }
};

DFCUDA_BOUNDED_KERNEL(build_segments, SegmentArgs, BULK_THREADS, 2) {
  Segment(args).build();
  if (grid_rank() == 0)
    *Table(args.table).buckets.spare() = Pair::vacant();
}

// Frees the first `count` slots, by moving pairs up into as many gaps. False if there are too few.
// The whole warp makes this call.
DFCUDA_FN bool make_room(SegmentSlots slots, u32 count) {
  const u32 lane = Warp::rank();
  const auto read = [&](u32 first, Pair& pair) {
    const bool exists = first + lane < slots.count;
    pair = exists ? slots.at[first + lane] : Pair::vacant();
    return Warp::vote(exists && !pair.has_key());
  };
  Pair pair;
  u32 end = 0, gaps = 0;
  for (; gaps < count && end < slots.count; end += WARP_LANES)
    gaps += count_bits(read(end, pair));
  if (gaps < count)
    return false;
  while (end > 0) {
    const u32 vacant = read(end -= WARP_LANES, pair);
    gaps -= count_bits(vacant);
    const u32 gaps_before = gaps + count_bits(vacant & ((1u << lane) - 1));
    warp_barrier();
    if (pair.has_key() && gaps_before < count)
      slots.at[end + lane + count - gaps_before] = pair;
  }
  warp_barrier();
  return true;
}

// A warp for each segment. The last one's tail overflows, since the next is not built yet.
DFCUDA_KERNEL(place_tails, SegmentArgs) {
  Warp::for_each_index(args.segments.count, [&](u32 index) {
    const u32 count = args.segments.counts[index];
    if (count == 0)
      return;
    const bool fits = index + 1 < args.segments.count && make_room({args, index + 1}, count);
    for (u32 rank = Warp::rank(); rank < count; rank += WARP_LANES) {
      if (const Pair pair = pairs_of(args.segments, index)[rank]; fits)
        SegmentSlots(args, index + 1).at[rank] = pair;
      else
        append_overflow(args.overflow, pair);
    }
    if (!fits && Warp::rank() == 0)
      fetch_add(&args.changes->filled, -u64(count));
  });
}

} // namespace dfcuda
