// Slots that a packed key finds by its hash. It probes linearly, and is kept at the slot's end.
#pragma once

#include "dfcuda/atomic.cuh"
#include "dfcuda/hash.cuh"
#include "dfcuda/sql/args.cuh"
#include "dfcuda/table/capacity.cuh"

namespace dfcuda::sql {

constexpr u64 VACANT = ~u64(0);
// A probe this long asks whether the launch is lost already.
constexpr u32 POLL_INTERVAL = 16;

DFCUDA_FN u64* key_in(u8* state, u64 bytes) { return reinterpret_cast<u64*>(state + bytes) - 1; }

// Which of `count` equal ranges of the slots the key starts in.
DFCUDA_FN u32 home_range(u64 key, u32 count) { return multiply_high(u32(mix(key) >> 32), count); }

DFCUDA_FN bool claim(u64* place, u64 key) {
  u64 held = load_relaxed(place);
  if (held == VACANT)
    held = compare_and_swap(place, VACANT, key);
  return held == key || held == VACANT;
}

// Null if the slots have overflowed. Slot 0 is for the key that looks vacant.
DFCUDA_FN u8* find_slot(const PipelineArgs& pipeline, u64 bytes, u64 key) {
  const GroupArgs& args = pipeline.sink.groups;
  if (key == VACANT)
    return store_word(key_in(args.states, bytes), u64(0)), args.states;
  const u32 last = u32(args.slots) - 1;
  u32 slot = 1 + home_range(key, last);
  for (u32 probes = 1; probes <= u32(args.probe_cap); ++probes) {
    if (u8* state = args.states + slot * bytes; claim(key_in(state, bytes), key))
      return state;
    if (probes % POLL_INTERVAL == 0 && load_relaxed(&pipeline.status->overflowed))
      return nullptr;
    slot = slot == last ? 1 : slot + 1;
  }
  store_word(&pipeline.status->overflowed, u64(1));
  return nullptr;
}

} // namespace dfcuda::sql
