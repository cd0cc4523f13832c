// Groups whose keys pack into a word. Each has its state in a slot, so that a row costs one random
// access. The word is the slot's number if keys are dense. If not it is hashed, probes linearly and
// is kept at the end of the slot.
//
// In front of the slots, each block has a small table of the keys that it met first.
#pragma once

#include "dfcuda/hash.cuh"
#include "dfcuda/sql/accumulators.cuh"

namespace dfcuda::sql {

template <class States, bool IS_HASHED> class Slots : States {
public:
  static DFCUDA_FN void reset(const ResetArgs& args) {
    for_each_index(args.count, [&](u64 slot) {
      u8* state = args.states + slot * States::BYTES;
      States::reset_one(state);
      if constexpr (IS_HASHED)
        *key_in(state) = VACANT;
    });
  }

  DFCUDA_FN explicit Slots(const PipelineArgs& pipeline)
      : States(pipeline), status(pipeline.status) {
    for (u32 local = thread_rank(); !all_are_local() && local < args.local_groups;
         local += block_size())
      local_keys()[local] = VACANT;
    block_barrier();
  }

  // False if the slots have overflowed.
  template <class... T> DFCUDA_FN bool add(Nullable<u64> key, Nullable<T>... inputs) const {
    if (const u32 local = find_local(key.value); local != NO_ROW)
      return States::add_local(local, inputs...), true;
    u8* state = find(key.value);
    if (state)
      States::add_to_state(state, inputs...);
    return state;
  }

  DFCUDA_FN void flush() const {
    block_barrier();
    for (u32 local = thread_rank(); local < args.local_groups; local += block_size()) {
      const u64 key = all_are_local() ? local : local_keys()[local];
      if (u8* state = key == VACANT ? nullptr : find(key))
        States::merge_local(local, state);
    }
  }

private:
  static constexpr u64 VACANT = ~u64(0);
  // A probe this long asks whether the launch is lost already.
  static constexpr u32 PATIENCE = 16;

  using States::args;
  Status* status;

  static DFCUDA_FN u64* key_in(u8* state) {
    return reinterpret_cast<u64*>(state + States::BYTES) - 1;
  }

  static DFCUDA_FN u32 scaled(u32 hash, u32 count) { return u32(u64(hash) * count >> 32); }

  static DFCUDA_FN bool claim(u64* place, u64 key) {
    u64 held = load_fresh(place);
    if (held == VACANT)
      held = compare_and_swap(place, VACANT, key);
    return held == key || held == VACANT;
  }

  DFCUDA_FN u64* local_keys() const {
    return reinterpret_cast<u64*>(shared_memory() + u32(args.local_keys_at));
  }

  DFCUDA_FN bool all_are_local() const { return !IS_HASHED && args.local_probes == 0; }

  DFCUDA_FN u32 find_local(u64 key) const {
    if (all_are_local())
      return u32(key);
    const u32 count = u32(args.local_groups);
    u32 local = scaled(u32(mix(key)), count);
    for (u32 left = key == VACANT || count == 0 ? 0 : u32(args.local_probes); left > 0; --left) {
      if (claim(local_keys() + local, key))
        return local;
      local = local + 1 == count ? 0 : local + 1;
    }
    return NO_ROW;
  }

  DFCUDA_FN u8* find(u64 key) const {
    if constexpr (IS_HASHED)
      return probe(key);
    else
      return States::state_of(u32(key));
  }

  // Slot 0 is for the key that looks vacant.
  DFCUDA_FN u8* probe(u64 key) const {
    if (key == VACANT)
      return store_word(key_in(args.states), u64(0)), args.states;
    const u32 last = u32(args.slots) - 1;
    u32 slot = 1 + scaled(u32(mix(key) >> 32), last);
    for (u32 probes = 1; probes <= u32(args.probe_cap); ++probes) {
      if (claim(key_in(States::state_of(slot)), key))
        return States::state_of(slot);
      if (probes % PATIENCE == 0 && load_fresh(&status->overflowed))
        return nullptr;
      slot = slot == last ? 1 : slot + 1;
    }
    store_word(&status->overflowed, u64(1));
    return nullptr;
  }
};

} // namespace dfcuda::sql
