// How two values for one key become one. The table and SQL's accumulators both use these.
//
// merge(held, incoming) computes the result. apply(at, incoming) does it atomically in place,
// which is only right while the key that owns `at` cannot move.
#pragma once

#include "dfcuda/atomic.cuh"
#include "dfcuda/order.cuh"

namespace dfcuda {

// Integers wrap.
template <class T> struct Sum {
  static_assert(!is_float<T>, "Sum adds integers; floats take FloatSum");
  using Value = T;
  static DFCUDA_FN T identity() { return 0; }
  static DFCUDA_FN T merge(T held, T incoming) { return T(Bits<T>(held) + Bits<T>(incoming)); }
  static DFCUDA_FN void apply(T* at, T incoming) {
    if constexpr (sizeof(T) == 16) {
      // The word that wraps carries, so the two halves agree once all adds are done.
      u64* words = reinterpret_cast<u64*>(at);
      const u64 low = u64(incoming);
      const u64 high = u64(incoming >> 64) + (fetch_add(&words[0], low) + low < low);
      if (high != 0)
        fetch_add(&words[1], high);
    } else if (incoming != 0) {
      fetch_add(reinterpret_cast<Bits<T>*>(at), Bits<T>(incoming));
    }
  }
};

// A float sum beside the rounding errors of its additions. Threads add in any order, and
// sum + error all but always rounds to the same number whatever that order was.
struct alignas(16) Compensated {
  f64 sum;
  f64 error = 0;
};

struct FloatSum {
  using Value = Compensated;
  static DFCUDA_FN Value identity() { return {0}; }
  static DFCUDA_FN Value merge(Value held, Value incoming) {
    return {held.sum + incoming.sum, held.error + incoming.error + lost(held.sum, incoming.sum)};
  }
  static DFCUDA_FN void apply(Value* at, Value incoming) {
    const f64 error = incoming.error + lost(fetch_add(&at->sum, incoming.sum), incoming.sum);
    if (error != 0)
      fetch_add(&at->error, error);
  }

private:
  // Knuth's two-sum: exactly what rounding a + b drops, or 0 if the sum is not finite.
  static DFCUDA_FN f64 lost(f64 a, f64 b) {
    const f64 sum = a + b, b_part = sum - a;
    const f64 error = (a - (sum - b_part)) + (b - b_part);
    return error == error ? error : 0;
  }
};

template <class T> struct Min {
  using Value = T;
  static DFCUDA_FN T identity() { return highest<T>(); }
  static DFCUDA_FN T merge(T held, T incoming) {
    return precedes(incoming, held) ? incoming : held;
  }
  static DFCUDA_FN void apply(T* at, T incoming) {
    update(at, [&](T held) { return merge(held, incoming); });
  }
};

template <class T> struct Max {
  using Value = T;
  static DFCUDA_FN T identity() { return lowest<T>(); }
  static DFCUDA_FN T merge(T held, T incoming) {
    return precedes(held, incoming) ? incoming : held;
  }
  static DFCUDA_FN void apply(T* at, T incoming) {
    update(at, [&](T held) { return merge(held, incoming); });
  }
};

// Within one launch any writer may win. The bulk kernels restore input order afterwards.
template <class T> struct Replace {
  using Value = T;
  static DFCUDA_FN T merge(T, T incoming) { return incoming; }
  static DFCUDA_FN void apply(T* at, T incoming) {
    store_word(reinterpret_cast<Bits<T>*>(at), to_bits(incoming));
  }
};

} // namespace dfcuda
