// Finds the boundaries of variable-length records with a whole block, a window of bytes at a time.
//
// Where a record starts depends on all before it. So each thread takes a segment of the window, and
// works out for each of its bytes where a chain of records from there would leave the segment. One
// thread then follows the true chain, with a single load for each segment.
#pragma once

#include "dfcuda/parquet/block.cuh"

namespace dfcuda::parquet {

constexpr u32 SEGMENT_BYTES = 16;
constexpr u32 NO_RECORD = ~u32(0);

struct Record {
  // NO_RECORD ends the window before it.
  u32 end;
  u32 weight;
};

struct Segments {
  // Where each segment's first record starts, or NO_RECORD.
  u32 firsts[PAGE_THREADS];
  u16 exits[SEGMENT_BYTES][PAGE_THREADS];
};

// One thread's part of a window. `parse(at)` gives the record that would start at any position.
template <class Parse> struct Window {
  Parse parse;
  u32 first, segment_end;
  // The weight of the earlier threads' records and of all, and where the next window starts.
  u32 before, total, end;

  DFCUDA_FN Window(u32 start, u32 size, Parse parse) : parse(parse) {
    Segments& segments = shared<Segments>();
    const u32 own = thread_rank() * SEGMENT_BYTES, window = block_size() * SEGMENT_BYTES;
    const auto exit_from = [&](u32 at) -> u16& {
      return segments.exits[at % SEGMENT_BYTES][at / SEGMENT_BYTES];
    };
    for (u32 at = own + SEGMENT_BYTES; at-- > own;) {
      const u32 next = start + at < size ? lesser(parse(start + at).end - start, window) : window;
      exit_from(at) = next < own + SEGMENT_BYTES ? exit_from(next) : next;
    }
    segments.firsts[thread_rank()] = NO_RECORD;
    block_barrier();
    if (thread_rank() == 0)
      for (u32 at = 0; at < window; at = exit_from(at))
        segments.firsts[at / SEGMENT_BYTES] = start + at;
    block_barrier();

    first = segments.firsts[thread_rank()];
    segment_end = lesser(start + own + SEGMENT_BYTES, size);
    Record all{start, 0};
    for_each_record([&](u32, Record record) { all = {record.end, all.weight + record.weight}; });
    const Scanned<Record> scanned = scan(
        all, [](Record a, Record b) { return Record{greater(a.end, b.end), a.weight + b.weight}; });
    before = scanned.before.weight, total = scanned.total.weight, end = scanned.total.end;
  }

  template <class Visit> DFCUDA_FN void for_each_record(Visit visit) const {
    for (u32 at = first; at < segment_end;) {
      const Record record = parse(at);
      if (record.end != NO_RECORD)
        visit(at, record);
      at = record.end;
    }
  }
};

} // namespace dfcuda::parquet
