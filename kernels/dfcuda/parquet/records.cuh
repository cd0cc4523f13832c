// Finds the boundaries of variable-length records with a whole block, a window of bytes at a time.
//
// Where a record starts depends on all before it. So each thread takes a segment of the window, and
// works out for each of its bytes where a chain of records from there would leave the segment. Each
// warp does the same for the first bytes of its stretch of segments. The true chain then takes a
// single load for each stretch, or for each segment.
#pragma once

#include "dfcuda/parquet/block.cuh"
#include "dfcuda/parquet/bytes.cuh"

namespace dfcuda::parquet {

constexpr u32 SEGMENT_BYTES = 16;
constexpr u32 STRETCH_BYTES = WARP_LANES * SEGMENT_BYTES;
constexpr u32 NO_RECORD = ~u32(0);

struct Record {
  // NO_RECORD ends the window before it.
  u32 end;
  u32 weight;
};

// Positions are within the window.
struct Exits {
  // The padding avoids bank conflicts.
  u16 of_segments[BULK_THREADS * (SEGMENT_BYTES + 2)];
  u16 of_stretches[BULK_THREADS];

  static DFCUDA_FN u32 padded(u32 at) { return at + at / SEGMENT_BYTES * 2; }

  DFCUDA_FN u32 follow(u32 at, u32 limit) const {
    while (at < limit)
      at = of_segments[padded(at)];
    return at;
  }

  // `limit` is the start of a stretch.
  DFCUDA_FN u32 follow_stretches(u32 limit) const {
    u32 at = 0;
    while (at < limit)
      at = at % STRETCH_BYTES < WARP_LANES
               ? of_stretches[at / STRETCH_BYTES * WARP_LANES + at % STRETCH_BYTES]
               : of_segments[padded(at)];
    return at;
  }
};

// One thread's part of a window. `parse(at, bytes.head(at))` gives the record that would start at
// any position.
template <class Parse> struct Window {
  Bytes bytes;
  Parse parse;
  u32 first, segment_end;
  // The weight of the earlier threads' records and of all, and where the next window starts.
  u32 before, total, end;

  DFCUDA_FN Window(Bytes bytes, u32 start, Parse parse) : bytes(bytes), parse(parse) {
    Exits& exits = shared<Exits>();
    const u32 size = lesser(bytes.size - start, BULK_THREADS * SEGMENT_BYTES);
    const u32 own = thread_rank() * SEGMENT_BYTES, stretch = own - own % STRETCH_BYTES;
    if (own < size)
      note_exits(start, own, size);
    warp_barrier();
    exits.of_stretches[thread_rank()] =
        exits.follow(stretch + Warp::rank(), lesser(stretch + STRETCH_BYTES, size));
    block_barrier();
    first = start + exits.follow(exits.follow_stretches(lesser(stretch, size)), lesser(own, size));
    segment_end = start + lesser(own + SEGMENT_BYTES, size);
    warp_barrier();

    Record all{start, 0};
    for_each_record([&](u32, Record record) { all = {record.end, all.weight + record.weight}; });
    const Scanned<Record> scanned = scan(
        all, [](Record a, Record b) { return Record{greater(a.end, b.end), a.weight + b.weight}; });
    before = scanned.before.weight, total = scanned.total.weight, end = scanned.total.end;
  }

  template <class Visit> DFCUDA_FN void for_each_record(Visit visit) const {
    for (u32 at = first; at < segment_end;) {
      const Record record = parse(at, bytes.head(at));
      if (record.end != NO_RECORD)
        visit(at, record);
      at = record.end;
    }
  }

private:
  DFCUDA_FN void note_exits(u32 start, u32 own, u32 size) const {
    u16* exits = shared<Exits>().of_segments + (Exits::padded(own) - own);
    const u32 own_end = lesser(own + SEGMENT_BYTES, size);
    u64 head = start + own_end < bytes.size ? bytes.head(start + own_end) : 0;
    for (u32 at = own_end; at-- > own;) {
      head = head << 8 | bytes.data[start + at];
      const u32 next = lesser(parse(start + at, head).end - start, size);
      exits[at] = next < own_end ? exits[next] : next;
    }
  }
};

} // namespace dfcuda::parquet
