// Copies stored strings out of memory that is about to go, into a heap of their own.
#pragma once

#include "dfcuda/column/args.cuh"
#include "dfcuda/platform.cuh"

namespace dfcuda {

template <class Body> DFCUDA_FN void for_each_text(const MoveTextArgs& args, Body body) {
  for_each_index(args.count, [&](u64 index) {
    const u64 address = reinterpret_cast<u64>(args.texts[index].bytes);
    if (args.begin <= address && address < args.end)
      body(args.texts[index]);
  });
}

// Returns where this thread's strings start in the heap.
DFCUDA_FN u64 reserve_text(const MoveTextArgs& args) {
  u64 bytes = 0;
  for_each_text(args, [&](Text text) { bytes += text.length; });
  return fetch_add(args.used, bytes);
}

DFCUDA_KERNEL(measure_text, MoveTextArgs) { reserve_text(args); }

DFCUDA_KERNEL(move_text, MoveTextArgs) {
  u8* free = args.heap + reserve_text(args);
  for_each_text(args, [&](Text& stored) {
    const Text text = stored;
    for (u64 i = 0; i < text.length; ++i)
      free[i] = text.bytes[i];
    stored.bytes = free;
    free += text.length;
  });
}

} // namespace dfcuda
