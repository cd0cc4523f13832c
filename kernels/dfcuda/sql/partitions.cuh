// Spares a row its random access to hashed slots that outgrow the L2 cache. Each block lists its
// rows by partition, which is a range of slots that fits the cache. A second kernel then drains
// the lists a partition at a time. A row is listed as the slot of a group that has no other row.
#pragma once

#include "dfcuda/sql/hashed_slots.cuh"
#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

template <class States> struct Partitions {
  // Every thread of the block calls `open` and `close`, with a barrier between them and `list`.
  static DFCUDA_FN void open(const PartitionArgs& args) {
    for (u32 partition = thread_rank(); partition < args.count; partition += block_size())
      lengths(args)[partition] = 0;
  }

  // False if the row's list is full.
  template <class... T>
  static DFCUDA_FN bool list(const PartitionArgs& args, u64 key, Nullable<T>... inputs) {
    const u32 partition = home_range(key, u32(args.count));
    const u32 place = fetch_add(lengths(args) + partition, 1u);
    if (place >= u32(args.list_rows))
      return false;
    Row row{};
    States::set_state(row.bytes(), inputs...);
    *key_in(row.bytes(), BYTES) = key;
    rows_of(args, own_list(partition))[place] = row;
    return true;
  }

  static DFCUDA_FN void close(const PartitionArgs& args) {
    for (u32 partition = thread_rank(); partition < args.count; partition += block_size())
      args.lengths[own_list(partition)] = lesser(lengths(args)[partition], u32(args.list_rows));
  }

  // A block for each list: they start in order, and so stay near one partition.
  static DFCUDA_FN void drain(const PipelineArgs& pipeline) {
    const PartitionArgs& args = pipeline.sink.groups.partitions;
    const u32 length = args.lengths[block_rank()];
    for (u32 place = thread_rank(); place - lane_rank() < length; place += block_size()) {
      warp_barrier();
      if (place >= length)
        continue;
      Row row = rows_of(args, block_rank())[place];
      if (u8* state = find_slot(pipeline, BYTES, *key_in(row.bytes(), BYTES)))
        States::merge_state(state, row.bytes());
    }
  }

private:
  static constexpr u64 BYTES = States::BYTES;

  // Aligned to move in the widest accesses.
  struct alignas(BYTES % 16 ? 8 : 16) Row {
    u64 words[BYTES / sizeof(u64)];
    DFCUDA_FN u8* bytes() { return reinterpret_cast<u8*>(words); }
  };

  static DFCUDA_FN u32* lengths(const PartitionArgs& args) {
    return reinterpret_cast<u32*>(shared_memory() + u32(args.shared_lengths_at));
  }

  static DFCUDA_FN u32 own_list(u32 partition) { return partition * block_count() + block_rank(); }

  static DFCUDA_FN Row* rows_of(const PartitionArgs& args, u32 list) {
    return reinterpret_cast<Row*>(args.rows) + list * args.list_rows;
  }
};

} // namespace dfcuda::sql
