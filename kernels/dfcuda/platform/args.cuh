// Shared with Rust: build.rs translates every args.cuh.
#pragma once

#include "dfcuda/types.cuh"

namespace dfcuda {

struct EmulatedLaunch {
  // The address and the size of each argument.
  const void* const* arguments;
  const u64* argument_bytes;
  u64 argument_count;
  u64 blocks;
  u64 block_threads;
  u64 shared_bytes;
  u64 seed;
};

constexpr u32 CARD_BLOCK_THREADS = 256;
// The threads of a pipeline that fit a multiprocessor, which leaves each 64 registers. An aggregate
// has them in one block, so that they share one large table in shared memory.
constexpr u32 CARD_PIPELINE_THREADS = 1024;

// Threads in a block of a kernel that works on large tiles in shared memory. On a card this gives
// long runs of neighbouring writes, and several blocks still fit a multiprocessor.
constexpr u32 CARD_BULK_THREADS = 512;
constexpr u32 EMULATOR_BULK_THREADS = 64;

// How an emulated launch ended.
constexpr u32 LAUNCH_FINISHED = 0;
constexpr u32 LAUNCH_WRONG_ARGUMENTS = 1;
constexpr u32 LAUNCH_DEADLOCKED = 2;
constexpr u32 LAUNCH_OVERRAN_SHARED_MEMORY = 3;

// What the emulator's fresh memory holds.
constexpr u8 POISON = 0xA5;

} // namespace dfcuda
