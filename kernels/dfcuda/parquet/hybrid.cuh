// The hybrid of run-length encoding and bit packing, which holds levels and dictionary indices.
#pragma once

#include "dfcuda/parquet/block.cuh"
#include "dfcuda/parquet/bytes.cuh"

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

// Calls `visit(number, value)` on some thread for each of the values numbered first .. last.
// One thread reads the headers of several runs, and then all decode those.
template <class Visit>
DFCUDA_FN bool decode_hybrid(Bytes bytes, u32 width, u32 first, u32 last, Visit visit) {
  constexpr u32 MAX_RUNS = 128;
  struct Runs {
    Run runs[MAX_RUNS];
    u32 end;
    bool is_intact;
  };
  Runs& next = shared<Runs>();
  ByteReader in{bytes};
  bool is_intact = width <= 32;
  for (u32 done = 0; is_intact && done < last;) {
    if (thread_rank() == 0) {
      u32 end = done;
      for (u32 count = 0; count < MAX_RUNS && end < last && in.is_intact; count += end > first)
        end = (next.runs[count] = read_run(in, width, end, last)).end;
      next.end = end, next.is_intact = in.is_intact;
    }
    block_barrier();
    const u32 begin = greater(done, first);
    done = next.end, is_intact = next.is_intact;
    const Run* run = next.runs;
    for (u32 number = begin + thread_rank(); is_intact && number < done; number += block_size()) {
      while (run->end <= number)
        ++run;
      const u64 bit = u64(run->payload) * 8 + u64(number - run->begin) * width;
      visit(number, run->is_packed ? u32(read_bits(bytes.data, bit, width)) : run->payload);
    }
    block_barrier();
  }
  return is_intact;
}

} // namespace dfcuda::parquet
