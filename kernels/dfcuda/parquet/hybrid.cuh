// The hybrid of run-length encoding and bit packing, which holds levels and dictionary indices.
#pragma once

#include "dfcuda/parquet/records.cuh"

namespace dfcuda::parquet {

struct Run {
  u32 begin, end;
  // The repeated value, or the position of the packed ones.
  u32 payload;
  bool is_packed;
};

// The run that starts with the value numbered `begin`, cut short at `last`.
DFCUDA_FN Run read_run(ByteReader& in, u32 width, u32 begin, u32 last) {
  const u64 header = in.varint();
  const bool is_packed = header & 1;
  const u64 length = lesser<u64>(header >> 1, last) * (is_packed ? 8 : 1);
  const u32 count = u32(lesser<u64>(length, last - begin));
  const u32 payload =
      is_packed ? in.skip((u64(count) * width + 7) / 8) : in.number((width + 7) / 8);
  in.is_intact &= header != 0;
  return {begin, begin + count, payload, is_packed};
}

// Consecutive runs, whose headers have been read.
struct Runs {
  // A run takes two bytes, unless its values have no bits.
  static constexpr u32 CAPACITY = BULK_THREADS * SEGMENT_BYTES / 2;
  static constexpr u32 PACKED = 0x80000000;

  struct {
    u32 end;
    // As a Run's, with PACKED for those that are. An index that has this bit is in no dictionary.
    u32 payload;
  } runs[CAPACITY];
  u32 count, next_at;
  bool is_intact;

  DFCUDA_FN void set(u32 index, Run run) {
    runs[index] = {run.end, run.is_packed ? run.payload | PACKED : lesser(run.payload, PACKED - 1)};
  }

  // One thread reads a few headers.
  DFCUDA_FN void read_serially(ByteReader in, u32 width, u32 begin, u32 last) {
    constexpr u32 MAX_RUNS = 32;
    if (thread_rank() > 0)
      return;
    u32 found = 0;
    for (; found < MAX_RUNS && begin < last && in.is_intact; ++found) {
      const Run run = read_run(in, width, begin, last);
      set(found, run), begin = run.end;
    }
    count = found, next_at = in.at, is_intact = in.is_intact;
  }

  // All threads find those in a window. It ends before a run that is long, cut off or damaged.
  DFCUDA_FN void read_window(Bytes bytes, u32 at, u32 width, u32 begin) {
    const Window window(bytes, at, [&](u32 from, u64 head) {
      const u32 size = head & 0x80 ? 2 : 1,
                header = (head & 0x7f) | (size > 1 ? head >> 1 & 0x7f80 : 0);
      const u32 length = header >> 1, is_packed = header & 1;
      const u32 end = from + size + (is_packed ? length * width : (width + 7) / 8);
      const bool is_short = length > 0 && header < 1 << 14 && end <= bytes.size;
      return Record{is_short ? end : NO_RECORD, is_packed ? 8 * length : length};
    });
    u32 own = 0;
    window.for_each_record([&](u32, Record) { ++own; });
    const Scanned<u32> counts = running_sum(own);
    own = counts.before, begin += window.before;
    window.for_each_record([&](u32 from, Record record) {
      ByteReader in{bytes, from};
      set(own++, read_run(in, width, begin, ~u32(0))), begin += record.weight;
    });
    if (thread_rank() == 0)
      count = counts.total, next_at = greater(window.end, at), is_intact = true;
  }

  // The run that has this value.
  DFCUDA_FN u32 find(u32 number) const {
    u32 low = 0;
    for (u32 high = count - 1; low < high;) {
      const u32 middle = (low + high) / 2;
      runs[middle].end <= number ? low = middle + 1 : high = middle;
    }
    return low;
  }
};

// Calls `visit(number, value)` on some thread for each of the values numbered first .. last.
// The headers of several runs are read, and then all threads decode those.
template <class Visit>
DFCUDA_FN bool decode_hybrid(Bytes bytes, u32 width, u32 first, u32 last, Visit visit) {
  // A window takes as long as one thread does for the runs in it, if they have this many bytes.
  constexpr u32 LONG_RUN_BYTES = 128;
  Runs& next = shared<Runs>();
  bool is_intact = width <= 32, are_short = false;
  for (u32 done = 0, at = 0; is_intact && done < last;) {
    are_short ? next.read_window(bytes, at, width, done)
              : next.read_serially({bytes, at}, width, done, last);
    block_barrier();
    const u32 end = next.count > 0 ? lesser(next.runs[next.count - 1].end, last) : done;
    is_intact = next.is_intact;
    for (u32 number = greater(done, first) + thread_rank(); is_intact && number < end;
         number += block_size()) {
      const u32 index = next.find(number), begin = index > 0 ? next.runs[index - 1].end : done;
      const u32 payload = next.runs[index].payload;
      const u64 bit = u64(payload - Runs::PACKED) * 8 + u64(number - begin) * width;
      visit(number, payload & Runs::PACKED ? u32(read_bits(bytes.data, bit, width)) : payload);
    }
    are_short = width > 0 && next.count >= WARP_LANES && next.next_at < bytes.size &&
                next.next_at - at < next.count * LONG_RUN_BYTES;
    done = end, at = next.next_at;
    block_barrier();
  }
  return is_intact;
}

} // namespace dfcuda::parquet
