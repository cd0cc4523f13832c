// Shared with Rust: build.rs translates every args.cuh.
#pragma once

#include "dfcuda/types.cuh"

namespace dfcuda {

struct EmulatedLaunch {
  const void* args;
  u64 blocks;
  u64 block_threads;
  u64 shared_bytes;
  u64 seed;
};

// What the emulator's fresh memory holds.
constexpr u8 POISON = 0xA5;

} // namespace dfcuda
