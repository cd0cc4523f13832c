// Groups whose keys pack into a word. Each has its state in a slot, so that a row costs one random
// access. The word is the slot's number if keys are dense, and is hashed if not.
//
// In front of the slots, each block has a small table of the keys that it met first.
#pragma once

#include "dfcuda/sql/accumulators.cuh"
#include "dfcuda/sql/partitions.cuh"

namespace dfcuda::sql {

template <class States, bool IS_HASHED> class Slots : States {
public:
  static DFCUDA_FN void reset(const ResetArgs& args) {
    for_each_index(args.count, [&](u64 slot) {
      u8* state = args.states + slot * States::BYTES;
      States::reset_one(state);
      if constexpr (IS_HASHED)
        *key_in<States::BYTES>(state) = VACANT;
    });
  }

  static DFCUDA_FN void drain(const PipelineArgs& args) { Partitions<States>::drain(args); }

  DFCUDA_FN explicit Slots(const PipelineArgs& pipeline) : States(pipeline), pipeline(pipeline) {
    for (u32 local = thread_rank(); !all_are_local() && local < args.local_groups;
         local += block_size())
      local_keys()[local] = VACANT;
    if constexpr (IS_HASHED)
      Partitions<States>::open(args.partitions);
    block_barrier();
  }

  // False if the slots have overflowed.
  template <class... T> DFCUDA_FN bool add(Nullable<u64> key, Nullable<T>... inputs) const {
    if (const u32 local = find_local(key.value); local != NO_ROW)
      return States::add_local(local, inputs...), true;
    if constexpr (IS_HASHED) {
      if (args.partitions.count && Partitions<States>::list(args.partitions, key.value, inputs...))
        return true;
    }
    u8* state = find(key.value);
    if (state)
      States::add_to_state(state, inputs...);
    return state;
  }

  DFCUDA_FN void flush() const {
    block_barrier();
    if constexpr (IS_HASHED)
      Partitions<States>::close(args.partitions);
    for (u32 local = thread_rank(); local < args.local_groups; local += block_size()) {
      const u64 key = all_are_local() ? local : local_keys()[local];
      if (u8* state = key == VACANT ? nullptr : find(key))
        States::merge_local(local, state);
    }
  }

private:
  using States::args;
  const PipelineArgs& pipeline;

  DFCUDA_FN u64* local_keys() const {
    return reinterpret_cast<u64*>(shared_memory() + u32(args.local_keys_at));
  }

  DFCUDA_FN bool all_are_local() const { return !IS_HASHED && args.local_probes == 0; }

  DFCUDA_FN u32 find_local(u64 key) const {
    if (all_are_local())
      return u32(key);
    const u32 count = u32(args.local_groups);
    u32 local = multiply_high(u32(mix(key)), count);
    for (u32 left = key == VACANT || count == 0 ? 0 : u32(args.local_probes); left > 0; --left) {
      if (claim(local_keys() + local, key))
        return local;
      local = local + 1 == count ? 0 : local + 1;
    }
    return NO_ROW;
  }

  DFCUDA_FN u8* find(u64 key) const {
    if constexpr (IS_HASHED)
      return find_slot<States::BYTES>(pipeline, key);
    else
      return States::state_of(u32(key));
  }
};

} // namespace dfcuda::sql
