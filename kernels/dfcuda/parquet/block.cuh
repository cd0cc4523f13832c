// What the threads of a block share while they work on one page.
//
// A page is not trusted. Functions that return whether it is intact give all threads the same
// answer, so that all reach the same barriers. Damage that only one thread sees is just reported.
#pragma once

#include "dfcuda/parquet/args.cuh"
#include "dfcuda/scan.cuh"

namespace dfcuda::parquet {

constexpr u32 SCAN_BYTES = WARP_LANES * sizeof(u64);

// The shared memory after that of the scans. It has one user at a time.
template <class T> DFCUDA_FN T& shared() {
  static_assert(SCAN_BYTES + sizeof(T) <= BULK_THREADS * SHARED_BYTES_PER_THREAD);
  return *reinterpret_cast<T*>(shared_memory() + SCAN_BYTES);
}

// Starts and ends with a barrier.
template <class T, class Join> DFCUDA_FN Scanned<T> scan(T value, Join join) {
  const Scanned<T> scanned = block_scan(value, reinterpret_cast<T*>(shared_memory()), join);
  block_barrier();
  return scanned;
}

template <class T> DFCUDA_FN Scanned<T> running_sum(T value) {
  return scan(value, [](T a, T b) { return a + b; });
}

// Spreads the kernel's items over the blocks.
template <class Item, class Body> DFCUDA_FN void for_each_item(const DecodeArgs& args, Body body) {
  for (u64 index = block_rank(); index < args.count; index += block_count()) {
    body(reinterpret_cast<Item*>(args.items)[index]);
    block_barrier();
  }
}

DFCUDA_FN u8* address_of(const DecodeArgs& args, u64 position) {
  return position & IN_CHUNK ? args.chunk + (position - IN_CHUNK) : args.scratch + position;
}

struct Reporter {
  DecodeStatus* status;
  u32 owner;

  DFCUDA_FN void operator()(u32 damage) const {
    swap_word(&status->damage, u64(0), u64(owner) << 32 | damage);
  }
};

} // namespace dfcuda::parquet
