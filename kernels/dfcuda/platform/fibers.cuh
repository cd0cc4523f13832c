// Runs the threads of a grid as fibers on one host thread, in an order that a seed decides.
#pragma once

#include "dfcuda/platform/args.cuh"
#include <malloc.h>
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

namespace dfcuda::fibers {

constexpr u64 STACK_BYTES = 256 << 10;
// One shared access in this many switches threads: enough to meet races, and still quick.
constexpr u64 SWITCH_ODDS = 8;
// Blocks run in waves of this many, as they do on a card.
constexpr u64 WAVE_BLOCKS = 4;
constexpr u64 SHARED_GUARD_BYTES = 256;
// Tiles of 1, 2, 4, ... 32 lanes.
constexpr u32 TILE_SIZES = 6;

struct Thread;

struct Barrier {
  u32 waiting;
  Thread* parked;
};

struct Thread {
  u32 block, rank;
  // A thread starts from a context, and goes on from a jump, which needs no system call.
  bool has_started;
  ucontext_t start;
  jmp_buf resume;
  Thread* next_parked;
  // What the thread shows to others in a vote or a shuffle.
  u32 shown;
  // The barriers of the block and the tiles that start at this thread.
  Barrier block_barrier, tile_barriers[TILE_SIZES];
};

struct Grid {
  EmulatedLaunch launch;
  void (*kernel)(const EmulatedLaunch&);
  u64 random;
  Thread scheduler;
  u8* shared;
  Thread* running;
  Thread** ready;
  u32 ready_count, returned;
};

static thread_local Grid* grid;

inline u64 draw(u64 bound) {
  grid->random = grid->random * 6364136223846793005ull + 1442695040888963407ull;
  return (grid->random >> 33) % bound;
}

inline void make_ready(Thread* thread) { grid->ready[grid->ready_count++] = thread; }

inline Thread* choose_next() {
  if (grid->ready_count == 0)
    return &grid->scheduler;
  Thread*& chosen = grid->ready[draw(grid->ready_count)];
  Thread* next = chosen;
  chosen = grid->ready[--grid->ready_count];
  return next;
}

// Returns once the running thread is chosen again.
inline void park() {
  Thread *own = grid->running, *next = grid->running = choose_next();
  own->has_started = true;
  if (next == own || _setjmp(own->resume))
    return;
  if (next->has_started)
    _longjmp(next->resume, 1);
  setcontext(&next->start);
}

inline void yield() {
  make_ready(grid->running);
  park();
}

inline void maybe_yield() {
  if (draw(SWITCH_ODDS) == 0)
    yield();
}

inline void wait(Barrier& barrier, u32 threads) {
  grid->running->next_parked = barrier.parked;
  barrier.parked = grid->running;
  if (++barrier.waiting == threads) {
    for (Thread* thread = barrier.parked; thread; thread = thread->next_parked)
      make_ready(thread);
    barrier = {};
  }
  park();
}

// Shows `word` to the `threads` that meet at `barrier`, and calls `look` while all show theirs.
template <class Look> u32 exchange(Barrier& barrier, u32 threads, u32 word, Look look) {
  grid->running->shown = word;
  wait(barrier, threads);
  const u32 seen = look();
  wait(barrier, threads);
  return seen;
}

inline u8* shared_memory(u64 block) {
  const u64 stride = (grid->launch.shared_bytes + 2 * SHARED_GUARD_BYTES) & ~u64(15);
  return grid->shared + block % WAVE_BLOCKS * stride;
}

inline void run_thread() {
  grid->kernel(grid->launch);
  ++grid->returned;
  park();
}

inline u32 run_wave(u64 first_block, u64 blocks, Thread* threads, u8* stacks) {
  const u32 block_threads = u32(grid->launch.block_threads), count = u32(blocks) * block_threads;
  const u64 shared_bytes = grid->launch.shared_bytes;
  for (u64 block = 0; block < blocks; ++block)
    memset(shared_memory(block), POISON, shared_bytes + SHARED_GUARD_BYTES);
  for (u32 i = 0; i < count; ++i) {
    Thread& thread = threads[i] = {u32(first_block) + i / block_threads, i % block_threads};
    getcontext(&thread.start);
    thread.start.uc_stack.ss_sp = stacks + i * STACK_BYTES;
    thread.start.uc_stack.ss_size = STACK_BYTES;
    makecontext(&thread.start, run_thread, 0);
    make_ready(&thread);
  }
  grid->returned = 0;
  grid->running = &grid->scheduler;
  park();
  for (u64 i = 0; i < blocks * SHARED_GUARD_BYTES; ++i)
    if (shared_memory(i / SHARED_GUARD_BYTES)[shared_bytes + i % SHARED_GUARD_BYTES] != POISON)
      return LAUNCH_OVERRAN_SHARED_MEMORY;
  return grid->returned == count ? LAUNCH_FINISHED : LAUNCH_DEADLOCKED;
}

// Not `new`: linking the C++ library would take a quarter of the time to compile.
template <class T> T* allocate(u64 count) { return static_cast<T*>(malloc(count * sizeof(T))); }

inline u32 run(const EmulatedLaunch& launch, void (*kernel)(const EmulatedLaunch&)) {
  const u64 wave = launch.blocks < WAVE_BLOCKS ? launch.blocks : WAVE_BLOCKS;
  const u64 count = wave * launch.block_threads;
  Grid state{launch, kernel, launch.seed};
  grid = &state;
  state.shared = allocate<u8>(WAVE_BLOCKS * (launch.shared_bytes + 2 * SHARED_GUARD_BYTES));
  state.ready = allocate<Thread*>(count);
  Thread* threads = allocate<Thread>(count);
  u8* stacks = allocate<u8>(count * STACK_BYTES);

  u32 ending = LAUNCH_FINISHED;
  for (u64 first = 0; first < launch.blocks && ending == LAUNCH_FINISHED; first += WAVE_BLOCKS) {
    const u64 left = launch.blocks - first;
    ending = run_wave(first, left < WAVE_BLOCKS ? left : WAVE_BLOCKS, threads, stacks);
  }

  free(stacks);
  free(threads);
  free(state.ready);
  free(state.shared);
  return ending;
}

} // namespace dfcuda::fibers
