// Owns a table's device memory, in a program that uses the CUDA runtime. Not for NVRTC.
#pragma once

#include "dfcuda/table.cuh"
#include "dfcuda/table/tombstones.cuh"

#include <cuda_runtime.h>
#include <memory>
#include <stdexcept>

namespace dfcuda {

template <class Table> __global__ void clear_table(Table table) {
  table.clear(grid_rank(), grid_size());
}

template <class Table> __global__ void pull_table(Table table) { pull_keys_back(table); }
template <class Table> __global__ void vacate_table(Table table) { vacate_tombstones(table); }

// It can be moved but not copied, and throws std::runtime_error when CUDA fails.
template <class Table> class Owner {
public:
  // An empty table of at least `slots` slots, cleared on `stream`.
  explicit Owner(u64 slots, cudaStream_t stream = nullptr) {
    if (slots / Table::Buckets::SLOTS > MAX_BUCKETS ||
        (buckets = Table::buckets_for(slots)) > MAX_BUCKETS)
      throw std::length_error("a table has fewer than 2^32 buckets");
    void* address;
    check(cudaMalloc(&address, Table::bytes_for(buckets)));
    memory.reset(address);
    clear(stream);
  }

  // The address is a seed that no other live table has.
  Table view() const { return Table(memory.get(), buckets, reinterpret_cast<u64>(data()) >> 8); }

  // In slots. One that has been moved from has none.
  u64 capacity() const { return memory ? view().capacity() : 0; }

  // The slots in device memory: capacity() of them, and the spare.
  typename Table::Slot* data() const { return static_cast<typename Table::Slot*>(memory.get()); }

  void clear(cudaStream_t stream = nullptr) { launch(clear_table<Table>, stream); }

  // Frees the slots of erased keys, with no other memory. Keys move, under either policy.
  void drop_tombstones(cudaStream_t stream = nullptr) {
    launch(pull_table<Table>, stream);
    launch(vacate_table<Table>, stream);
  }

private:
  struct Free {
    void operator()(void* address) const { cudaFree(address); }
  };

  std::unique_ptr<void, Free> memory;
  u64 buckets;

  void launch(void (*kernel)(Table), cudaStream_t stream) {
    if (!memory)
      return;
    constexpr u32 THREADS = 256;
    const u32 blocks = u32(lesser(capacity() / THREADS + 1, u64(1) << 16));
    Table table = view();
    void* arguments[] = {&table};
    check(cudaLaunchKernel(kernel, blocks, THREADS, arguments, 0, stream));
  }

  static void check(cudaError_t status) {
    if (status != cudaSuccess)
      throw std::runtime_error(cudaGetErrorString(status));
  }
};

} // namespace dfcuda
