// A HyperLogLog sketch of the distinct keys, to size a table before it is built.
#pragma once

#include "dfcuda/bulk/pairs.cuh"

namespace dfcuda {

DFCUDA_KERNEL(sketch, SketchArgs) {
  constexpr u32 REGISTERS = 1 << SKETCH_BITS, ROWS = 8;
  u32* registers = reinterpret_cast<u32*>(shared_memory());
  for (u32 i = thread_rank(); i < REGISTERS; i += BULK_THREADS)
    registers[i] = 0;
  block_barrier();

  const u64 span = ROWS * BULK_THREADS;
  for (u64 first = block_rank() * span; first < args.pairs.count; first += block_count() * span) {
    ThreadPairs<ROWS>(args.pairs, first).for_each([&](Pair pair, u32) {
      const u64 hash = mix(u64(pair.key_bits));
      Max<u32>::apply(&registers[hash % REGISTERS], leading_zeros(hash) + 1);
    });
  }
  block_barrier();
  for (u32 i = thread_rank(); i < REGISTERS; i += BULK_THREADS)
    Max<u32>::apply(&args.registers[i], registers[i]);
}

} // namespace dfcuda
