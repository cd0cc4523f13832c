// The platform primitives on the host. Every shared access is a chance to switch threads.
#pragma once

#include "dfcuda/platform/fibers.cuh"
#include <string.h>

extern "C" double fmod(double, double) noexcept;
extern "C" double round(double) noexcept;

#define DFCUDA_FN inline
#define DFCUDA_CALLED_FN inline
#define DFCUDA_GLOBAL static thread_local
#define DFCUDA_UNROLL
#define DFCUDA_KERNEL(name, Args)                                                                  \
  static void name##_body(const Args& args);                                                       \
  extern "C" __attribute__((visibility("default"))) void name(                                     \
      const dfcuda::EmulatedLaunch* launch) {                                                      \
    dfcuda::fibers::run(*launch,                                                                   \
                        [](const void* args) { name##_body(*static_cast<const Args*>(args)); });   \
  }                                                                                                \
  static void name##_body(const Args& args)

namespace dfcuda {

inline u32 block_size() { return u32(fibers::grid->launch.block_threads); }
inline u32 block_count() { return u32(fibers::grid->launch.blocks); }
inline u32 thread_rank() { return fibers::grid->running % block_size(); }
inline u32 block_rank() { return fibers::grid->running / block_size(); }

inline void block_barrier() { fibers::wait_for_block(block_rank()); }
inline void fence() { fibers::maybe_yield(); }
inline void pause() { fibers::yield(); }

inline u8* shared_memory() {
  return fibers::grid->shared + block_rank() * fibers::grid->launch.shared_bytes;
}

template <class Word> Word load_word(const Word* at) {
  fibers::maybe_yield();
  return *at;
}
template <class Word> void store_word(Word* at, Word word) {
  fibers::maybe_yield();
  *at = word;
}
template <class T> T fetch_add(T* at, T addend) {
  const T seen = load_word(at);
  *at = seen + addend;
  return seen;
}
template <class Word> Word swap_word(Word* at, Word expected, Word desired) {
  const Word seen = load_word(at);
  if (seen == expected)
    *at = desired;
  return seen;
}

} // namespace dfcuda
