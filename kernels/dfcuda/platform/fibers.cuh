// Runs all threads of a grid as fibers on one host thread, in an order that a seed decides.
#pragma once

#include "dfcuda/platform/args.cuh"
#include <string.h>
#include <ucontext.h>

namespace dfcuda::fibers {

constexpr u64 STACK_BYTES = 256 << 10;
// One shared access in this many switches threads: enough to meet races, and still quick.
constexpr u64 SWITCH_ODDS = 8;

struct Barrier {
  u64 waiting;
  u64 generation;
};

struct Grid {
  EmulatedLaunch launch;
  void (*kernel)(const void*);
  ucontext_t scheduler;
  ucontext_t* threads;
  Barrier* barriers;
  u8* shared;
  u64 random;
  u32 running;
  bool returned;
};

static thread_local Grid* grid;

inline u64 draw(u64 bound) {
  grid->random = grid->random * 6364136223846793005ull + 1442695040888963407ull;
  return (grid->random >> 33) % bound;
}

inline void yield() { swapcontext(&grid->threads[grid->running], &grid->scheduler); }

inline void maybe_yield() {
  if (draw(SWITCH_ODDS) == 0)
    yield();
}

inline void wait_for_block(u32 block) {
  Barrier& barrier = grid->barriers[block];
  const u64 generation = barrier.generation;
  if (++barrier.waiting == grid->launch.block_threads)
    barrier = {0, generation + 1};
  while (barrier.generation == generation)
    yield();
}

inline void run_thread() {
  grid->kernel(grid->launch.args);
  grid->returned = true;
}

inline void run(const EmulatedLaunch& launch, void (*kernel)(const void*)) {
  const u32 count = u32(launch.blocks * launch.block_threads);
  Grid state{launch, kernel};
  grid = &state;
  state.random = launch.seed;
  state.threads = new ucontext_t[count];
  state.barriers = new Barrier[launch.blocks]();
  state.shared = new u8[launch.blocks * launch.shared_bytes];
  memset(state.shared, POISON, launch.blocks * launch.shared_bytes);
  u8* stacks = new u8[count * STACK_BYTES];
  u32* live = new u32[count];

  for (u32 rank = 0; rank < count; ++rank) {
    ucontext_t& thread = state.threads[rank];
    getcontext(&thread);
    thread.uc_stack.ss_sp = stacks + rank * STACK_BYTES;
    thread.uc_stack.ss_size = STACK_BYTES;
    thread.uc_link = &state.scheduler;
    makecontext(&thread, run_thread, 0);
    live[rank] = rank;
  }
  for (u32 left = count; left > 0;) {
    u32& chosen = live[draw(left)];
    state.running = chosen;
    state.returned = false;
    swapcontext(&state.scheduler, &state.threads[chosen]);
    if (state.returned)
      chosen = live[--left];
  }

  delete[] live;
  delete[] stacks;
  delete[] state.shared;
  delete[] state.barriers;
  delete[] state.threads;
}

} // namespace dfcuda::fibers
