// How two values for one key become one. The table and SQL's accumulators both use these.
//
// merge(held, incoming) computes the result, and is all that a table's reduction must have.
// apply(at, incoming) does it atomically in place, which is only right while the key that owns `at`
// cannot move. lift(value) is what one inserted value contributes.
#pragma once

#include "dfcuda/atomic.cuh"
#include "dfcuda/order.cuh"

namespace dfcuda {

// Integers wrap. A float sum's rounding depends on the order that threads come in.
template <class T> struct Sum {
  using Value = T;
  static DFCUDA_FN T identity() { return 0; }
  static DFCUDA_FN T merge(T held, T incoming) {
    if constexpr (is_float<T>)
      return held + incoming;
    else
      return T(Bits<T>(held) + Bits<T>(incoming));
  }
  static DFCUDA_FN void apply(T* at, T incoming) {
    if constexpr (is_float<T>) {
      // The native f32 add flushes subnormals to zero, which shows only beside a tiny addend.
      if (is_same<T, f32> && incoming < T(0x1p-100) && incoming > T(-0x1p-100))
        update(at, [&](T held) { return held + incoming; });
      else
        fetch_add(at, incoming);
    } else if constexpr (sizeof(T) == 16) {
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

template <class T> struct Count : Sum<T> {
  static DFCUDA_FN T lift(T) { return 1; }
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

template <class T, bool LEAST> struct Extreme {
  using Value = T;
  static DFCUDA_FN T identity() { return LEAST ? highest<T>() : lowest<T>(); }
  static DFCUDA_FN T merge(T held, T incoming) {
    return (LEAST ? precedes(incoming, held) : precedes(held, incoming)) ? incoming : held;
  }
  static DFCUDA_FN void apply(T* at, T incoming) {
    if constexpr (is_float<T> || (sizeof(T) != 4 && sizeof(T) != 8)) {
      update(at, [&](T held) { return merge(held, incoming); });
    } else if (const T held = load_relaxed(at); merge(held, incoming) != held) {
      using Signed = typename Choose<sizeof(T) == 4, i32, i64>::Type;
      using Native = typename Choose<is_signed<T>, Signed, Bits<T>>::Type;
      Native* word = reinterpret_cast<Native*>(at);
      LEAST ? fetch_min(word, Native(incoming)) : fetch_max(word, Native(incoming));
    }
  }
};

// Floats follow the total order.
template <class T> struct Min : Extreme<T, true> {};
template <class T> struct Max : Extreme<T, false> {};

// For these two, threads have no order: among the values of one launch, any may win.
template <class T> struct Replace {
  static DFCUDA_FN T merge(T, T incoming) { return incoming; }
  static DFCUDA_FN void apply(T* at, T incoming) {
    exchange_word(reinterpret_cast<Bits<T>*>(at), to_bits(incoming));
  }
};

template <class T> struct KeepFirst {
  static DFCUDA_FN T merge(T held, T) { return held; }
};

// Whether it matters which of two values came first.
template <class R> constexpr bool follows_order = false;
template <class T> constexpr bool follows_order<Replace<T>> = true;
template <class T> constexpr bool follows_order<KeepFirst<T>> = true;

// Gives a reduction the members that it may leave out.
template <class R> struct Completed {
  template <class T> static DFCUDA_FN T merge(T held, T incoming) {
    return R::merge(held, incoming);
  }
  template <class T> static DFCUDA_FN void apply(T* at, T incoming) { apply<R>(at, incoming, 0); }
  template <class T> static DFCUDA_FN T lift(T value) { return lift<R>(value, 0); }

private:
  template <class Own, class T>
  static DFCUDA_FN auto apply(T* at, T incoming, int) -> decltype(Own::apply(at, incoming)) {
    Own::apply(at, incoming);
  }
  template <class, class T> static DFCUDA_FN void apply(T* at, T incoming, long) {
    update(at, [&](T held) { return merge(held, incoming); });
  }

  template <class Own, class T>
  static DFCUDA_FN auto lift(T value, int) -> decltype(Own::lift(value)) {
    return Own::lift(value);
  }
  template <class, class T> static DFCUDA_FN T lift(T value, long) { return value; }
};

} // namespace dfcuda
