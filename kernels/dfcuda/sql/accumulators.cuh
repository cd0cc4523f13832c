// The aggregate states of all groups.
//
// The earliest groups, which are all of them when there are few and the hot ones when keys are
// skewed, accumulate in shared memory and reach device memory once for each block.
#pragma once

#include "dfcuda/reduction.cuh"
#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

// One reduction, at byte OFFSET of a group's state.
template <u64 OFFSET, class Reduction> struct Accumulator : Reduction {
  using Value = typename Reduction::Value;

  static DFCUDA_FN Value* in(u8* state) { return reinterpret_cast<Value*>(state + OFFSET); }

  // Shared memory has an array for each accumulator, so that replicas fall in different banks.
  static DFCUDA_FN Value* shared(u64 entries) {
    return reinterpret_cast<Value*>(shared_memory() + OFFSET * entries);
  }
};

template <u64 STATE_BYTES, class... Each> class Accumulators {
public:
  static DFCUDA_FN void reset(const ResetArgs& args) {
    for_each_index(args.count, [&](u64 group) {
      ((*Each::in(args.states + group * STATE_BYTES) = Each::identity()), ...);
    });
  }

  DFCUDA_FN explicit Accumulators(const GroupArgs& args)
      : args(args), entries(args.local_groups * args.replicas) {
    for (u32 entry = thread_rank(); entry < entries; entry += block_size())
      ((Each::shared(entries)[entry] = Each::identity()), ...);
    block_barrier();
  }

  DFCUDA_FN u8* state_of(u32 group) const { return args.states + group * STATE_BYTES; }

  // One input for each accumulator; NULLs are skipped.
  template <class... T> DFCUDA_FN void add(u32 group, Nullable<T>... inputs) const {
    if (group < args.local_groups) {
      [[maybe_unused]] const u32 entry =
          group * args.replicas + (thread_rank() & (args.replicas - 1));
      (add_to<Each>(Each::shared(entries) + entry, inputs), ...);
    } else {
      (add_to<Each>(Each::in(state_of(group)), inputs), ...);
    }
  }

  // Every thread of the block calls this once, last.
  DFCUDA_FN void flush() const {
    block_barrier();
    (flush_one<Each>(), ...);
  }

private:
  const GroupArgs& args;
  const u32 entries;

  template <class One, class T>
  static DFCUDA_FN void add_to(typename One::Value* at, Nullable<T> input) {
    if (!input.valid)
      return;
    if constexpr (sizeof(T) == sizeof(*at))
      One::apply(at, bit_cast<typename One::Value>(input.value));
    else
      One::apply(at, {input.value});
  }

  template <class One> DFCUDA_FN void flush_one() const {
    for (u32 group = thread_rank(); group < args.local_groups; group += block_size()) {
      auto total = One::identity();
      for (u32 replica = 0; replica < args.replicas; ++replica)
        total = One::merge(total, One::shared(entries)[group * args.replicas + replica]);
      // A group that does not exist yet has no state to write to.
      if (!same_bits(total, One::identity()))
        One::apply(One::in(state_of(group)), total);
    }
  }
};

} // namespace dfcuda::sql
