// The platform primitives on a GPU.
#pragma once

#include "dfcuda/types.cuh"

#define DFCUDA_FN __device__ __forceinline__
// For rare or bulky code, which would only slow the compiler if inlined.
#define DFCUDA_CALLED_FN inline __device__ __noinline__
#define DFCUDA_GLOBAL static __device__
#define DFCUDA_UNROLL _Pragma("unroll")
#define DFCUDA_KERNEL(name, Args) extern "C" __global__ void name(const Args args)

// The instruction needs sm_90 and CUDA 12.3.
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1203 &&           \
    !defined(DFCUDA_NO_CAS128)
#define DFCUDA_HAS_CAS128
#endif

namespace dfcuda {

DFCUDA_FN u32 thread_rank() { return threadIdx.x; }
DFCUDA_FN u32 block_size() { return blockDim.x; }
DFCUDA_FN u32 block_rank() { return blockIdx.x; }
DFCUDA_FN u32 block_count() { return gridDim.x; }

DFCUDA_FN void block_barrier() { __syncthreads(); }
DFCUDA_FN void fence() { __threadfence(); }
// Called while waiting for another thread.
DFCUDA_FN void pause() { __nanosleep(32); }

DFCUDA_FN u8* shared_memory() {
  extern __shared__ __align__(16) u8 dfcuda_shared[];
  return dfcuda_shared;
}

// Loads and stores that bypass L1, which other multiprocessors' writes do not reach.
template <class Word> DFCUDA_FN Word load_word(const Word* at) {
  return *static_cast<const volatile Word*>(at);
}
template <class Word> DFCUDA_FN void store_word(Word* at, Word word) {
  *static_cast<volatile Word*>(at) = word;
}
DFCUDA_FN u128 load_word(const u128* at) {
  u64 low, high;
  asm volatile("ld.volatile.v2.u64 {%0, %1}, [%2];" : "=l"(low), "=l"(high) : "l"(at) : "memory");
  return u128(high) << 64 | low;
}
DFCUDA_FN void store_word(u128* at, u128 word) {
  asm volatile("st.volatile.v2.u64 [%0], {%1, %2};" ::"l"(at), "l"(u64(word)), "l"(u64(word >> 64))
               : "memory");
}

// These return what was there before.
template <class T> DFCUDA_FN T fetch_add(T* at, T addend) { return atomicAdd(at, addend); }
template <class Word> DFCUDA_FN Word swap_word(Word* at, Word expected, Word desired) {
  return atomicCAS(at, expected, desired);
}
#ifdef DFCUDA_HAS_CAS128
DFCUDA_FN u128 swap_word(u128* at, u128 expected, u128 desired) {
  u64 low, high;
  asm volatile("{ .reg .b128 expected, desired, seen;\n"
               "  mov.b128 expected, {%3, %4};\n"
               "  mov.b128 desired, {%5, %6};\n"
               "  atom.cas.b128 seen, [%2], expected, desired;\n"
               "  mov.b128 {%0, %1}, seen; }"
               : "=l"(low), "=l"(high)
               : "l"(at), "l"(u64(expected)), "l"(u64(expected >> 64)), "l"(u64(desired)),
                 "l"(u64(desired >> 64))
               : "memory");
  return u128(high) << 64 | low;
}
#endif

} // namespace dfcuda
