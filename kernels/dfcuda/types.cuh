// Scalar types and the few traits the kernels need. No system header: each costs compile time.
#pragma once

namespace dfcuda {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using i128 = __int128;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using u128 = unsigned __int128;
using f32 = float;
using f64 = double;

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;

template <class T> constexpr bool is_float = is_same<T, f32> || is_same<T, f64>;
template <class T, class... Each> constexpr bool is_among = (is_same<T, Each> || ...);
template <class T>
constexpr bool is_integer =
    is_among<T, i8, i16, i32, long, i64, i128, u8, u16, u32, unsigned long, u64, u128>;
template <class T> constexpr bool is_signed = T(-1) < T(0);

template <int BYTES> struct UnsignedOfSize;
template <> struct UnsignedOfSize<1> {
  using Type = u8;
};
template <> struct UnsignedOfSize<2> {
  using Type = u16;
};
template <> struct UnsignedOfSize<4> {
  using Type = u32;
};
template <> struct UnsignedOfSize<8> {
  using Type = u64;
};
template <> struct UnsignedOfSize<16> {
  using Type = u128;
};
template <int BYTES> using Unsigned = typename UnsignedOfSize<BYTES>::Type;

// The unsigned integer as wide as T.
template <class T> using Bits = Unsigned<sizeof(T)>;

template <bool CONDITION, class Then, class Else> struct Choose {
  using Type = Then;
};
template <class Then, class Else> struct Choose<false, Then, Else> {
  using Type = Else;
};

constexpr u32 WARP_LANES = 32;
constexpr u32 NO_ROW = ~u32(0);

} // namespace dfcuda
