// Replaces each number by the sum of those before it. Both kernels run on the same grid, and give
// each block one span of the numbers.
#pragma once

#include "dfcuda/bulk/args.cuh"
#include "dfcuda/scan.cuh"

namespace dfcuda {

// Calls body(index) from all threads at once, so some indices are past the last number.
template <class Body> DFCUDA_FN void sweep_span(const ScanArgs& args, Body body) {
  const u64 steps = (args.count + grid_size() - 1) / grid_size();
  for (u64 step = 0; step < steps; ++step)
    body((block_rank() * steps + step) * block_size() + thread_rank());
}

DFCUDA_FN Scanned<u64> scan_numbers(u64 number) {
  block_barrier();
  return block_sum(number, reinterpret_cast<u64*>(shared_memory()));
}

DFCUDA_KERNEL(total_spans, ScanArgs) {
  u64 own = 0;
  sweep_span(args, [&](u64 index) { own += index < args.count ? args.numbers[index] : 0; });
  if (const u64 total = scan_numbers(own).total; thread_rank() == 0)
    args.block_totals[block_rank()] = total;
}

DFCUDA_KERNEL(scan_spans, ScanArgs) {
  u64 own = 0;
  for (u32 block = thread_rank(); block < block_rank(); block += block_size())
    own += args.block_totals[block];
  u64 so_far = scan_numbers(own).total;
  sweep_span(args, [&](u64 index) {
    const Scanned<u64> step = scan_numbers(index < args.count ? args.numbers[index] : 0);
    if (index < args.count)
      args.numbers[index] = so_far + step.before;
    so_far += step.total;
  });
}

} // namespace dfcuda
