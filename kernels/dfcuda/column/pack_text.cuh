// Lays a stored column's strings end to end, as Arrow does. Each block takes one range of the rows.
#pragma once

#include "dfcuda/column/args.cuh"
#include "dfcuda/scan.cuh"

namespace dfcuda {

DFCUDA_FN u64 first_text_of(const PackTextArgs& args, u64 block) {
  return args.count * block / block_count();
}

// A string that is too long for one thread counts as more than 32-bit offsets can reach.
DFCUDA_KERNEL(measure_text_ranges, PackTextArgs) {
  const u64 end = first_text_of(args, block_rank() + 1);
  u64 bytes = 0;
  for (u64 row = first_text_of(args, block_rank()) + thread_rank(); row < end; row += block_size())
    bytes += args.texts[row].length <= TEXT_PIECE_BYTES ? args.texts[row].length : u64(1) << 32;
  bytes = block_sum(bytes, reinterpret_cast<u64*>(shared_memory())).total;
  if (thread_rank() == 0)
    args.range_bytes[block_rank()] = bytes;
}

// After measure_text_ranges, on the same grid.
DFCUDA_KERNEL(pack_text, PackTextArgs) {
  u32* shared = reinterpret_cast<u32*>(shared_memory());
  u32 used = 0;
  for (u32 block = thread_rank(); block < block_rank(); block += block_size())
    used += u32(args.range_bytes[block]);
  used = block_sum(used, shared).total;
  if (grid_rank() == 0)
    args.offsets[0] = 0;

  const u64 end = first_text_of(args, block_rank() + 1);
  for (u64 first = first_text_of(args, block_rank()); first < end; first += block_size()) {
    const u64 row = first + thread_rank();
    const Text text = row < end ? args.texts[row] : Text{};
    block_barrier();
    const Scanned<u32> lengths = block_sum(u32(text.length), shared);
    const u32 start = used + lengths.before;
    for (u32 i = 0; i < text.length; ++i)
      args.bytes[start + i] = text.bytes[i];
    if (row < end)
      args.offsets[row + 1] = start + u32(text.length);
    used += lengths.total;
  }
}

} // namespace dfcuda
