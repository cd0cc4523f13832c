// Calls a kernel with the arguments of a launch, and gives it CUDA's most common built-in names.
#pragma once

#include "dfcuda/platform/fibers.cuh"

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define threadIdx (dfcuda::fibers::Index{dfcuda::thread_rank()})
#define blockIdx (dfcuda::fibers::Index{dfcuda::block_rank()})
#define blockDim (dfcuda::fibers::Index{dfcuda::block_size()})
#define gridDim (dfcuda::fibers::Index{dfcuda::block_count()})
#define __syncthreads dfcuda::block_barrier
#define atomicAdd dfcuda::fetch_add

#define DFCUDA_EXPORT(name)                                                                        \
  extern "C" __attribute__((visibility("default"))) dfcuda::u32 name##_emulated(                   \
      const dfcuda::EmulatedLaunch* launch) {                                                      \
    return dfcuda::fibers::launch<name>(name, *launch);                                            \
  }

namespace dfcuda::fibers {

struct Index {
  u32 x;
};

template <class T> T read_argument(const void* at) {
  alignas(T) u8 copy[sizeof(T)];
  memcpy(copy, at, sizeof(T));
  return *reinterpret_cast<T*>(copy);
}

template <auto KERNEL, class... Parameter> struct Call {
  Call(Parameter... argument) { KERNEL(argument...); }
};

template <auto KERNEL, class... Parameter>
u32 launch(void (*)(Parameter...), const EmulatedLaunch& launch) {
  [[maybe_unused]] const u64* bytes = launch.argument_bytes;
  if (launch.argument_count != sizeof...(Parameter) || ((*bytes++ != sizeof(Parameter)) || ...))
    return LAUNCH_WRONG_ARGUMENTS;
  return run(launch, [](const EmulatedLaunch& launch) {
    [[maybe_unused]] const void* const* argument = launch.arguments;
    // Braces read the arguments from left to right.
    Call<KERNEL, Parameter...>{read_argument<Parameter>(*argument++)...};
  });
}

} // namespace dfcuda::fibers
