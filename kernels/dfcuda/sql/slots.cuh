// Groups whose keys pack into a word. Each has its state in a slot, so that a row costs one random
// access. The word is the slot's number if keys are dense, and is hashed if not.
//
// In front of the slots, each block has a small table of the keys that it met first.
#pragma once

#include "dfcuda/sql/accumulators.cuh"
#include "dfcuda/sql/partitions.cuh"

namespace dfcuda::sql {

// Finds a key's local state, or its slot.
struct SlotIndex {
  const PipelineArgs& pipeline;
  u64 bytes;
  bool is_hashed;

  // Every thread of the block calls it, before a barrier.
  DFCUDA_FN void open() const {
    for (u32 local = thread_rank(); !all_are_local() && local < args().local_groups;
         local += block_size())
      local_keys()[local] = VACANT;
  }

  DFCUDA_FN u32 find_local(u64 key) const {
    if (all_are_local())
      return u32(key);
    const u32 count = u32(args().local_groups);
    u32 local = multiply_high(u32(mix(key)), count);
    for (u32 left = key == VACANT || count == 0 ? 0 : u32(args().local_probes); left > 0; --left) {
      if (claim(local_keys() + local, key))
        return local;
      local = local + 1 == count ? 0 : local + 1;
    }
    return NO_ROW;
  }

  // Null if the slots have overflowed.
  DFCUDA_FN u8* find(u64 key) const {
    return is_hashed ? find_slot(pipeline, bytes, key) : args().states + u32(key) * bytes;
  }

  // Null also if no key has that local state.
  DFCUDA_FN u8* state_of_local(u32 local) const {
    const u64 key = all_are_local() ? local : local_keys()[local];
    return key == VACANT ? nullptr : find(key);
  }

private:
  DFCUDA_FN const GroupArgs& args() const { return pipeline.sink.groups; }
  DFCUDA_FN bool all_are_local() const { return !is_hashed && args().local_probes == 0; }

  DFCUDA_FN u64* local_keys() const {
    return reinterpret_cast<u64*>(shared_memory() + u32(args().local_keys_at));
  }
};

template <class States, bool IS_HASHED> class Slots : States {
public:
  static DFCUDA_FN void reset(const ResetArgs& args) {
    for_each_index(args.count, [&](u64 slot) {
      u8* state = args.states + slot * States::BYTES;
      States::reset_one(state);
      if constexpr (IS_HASHED)
        *key_in(state, States::BYTES) = VACANT;
    });
  }

  static DFCUDA_FN void drain(const PipelineArgs& args) { Partitions<States>::drain(args); }

  DFCUDA_FN explicit Slots(const PipelineArgs& pipeline)
      : States(pipeline), index{pipeline, States::BYTES, IS_HASHED} {
    index.open();
    if constexpr (IS_HASHED)
      Partitions<States>::open(partitions());
    block_barrier();
  }

  // False if the slots have overflowed.
  template <class... T> DFCUDA_FN bool add(Nullable<u64> key, Nullable<T>... inputs) const {
    if (const u32 local = index.find_local(key.value); local != NO_ROW)
      return States::add_local(local, inputs...), true;
    if constexpr (IS_HASHED) {
      if (partitions().count && Partitions<States>::list(partitions(), key.value, inputs...))
        return true;
    }
    u8* state = index.find(key.value);
    if (state)
      States::add_to_state(state, inputs...);
    return state;
  }

  DFCUDA_FN void flush() const {
    block_barrier();
    if constexpr (IS_HASHED)
      Partitions<States>::close(partitions());
    for (u32 local = thread_rank(); local < locals.args.local_groups; local += block_size())
      if (u8* state = index.state_of_local(local))
        States::merge_local(local, state);
  }

private:
  using States::locals;
  const SlotIndex index;

  DFCUDA_FN const PartitionArgs& partitions() const { return locals.args.partitions; }
};

} // namespace dfcuda::sql
