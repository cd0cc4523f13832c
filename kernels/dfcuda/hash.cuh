// Hash functions.
#pragma once

#include "dfcuda/platform.cuh"

namespace dfcuda {

// The MurmurHash3 finalisers. Each is a bijection.
DFCUDA_FN u32 mix(u32 x) {
  x = (x ^ x >> 16) * 0x85ebca6bu;
  x = (x ^ x >> 13) * 0xc2b2ae35u;
  return x ^ x >> 16;
}

DFCUDA_FN u64 mix(u64 x) {
  x = (x ^ x >> 33) * 0xff51afd7ed558ccdull;
  x = (x ^ x >> 33) * 0xc4ceb9fe1a85ec53ull;
  return x ^ x >> 33;
}

// A table's hash takes a key's bits, as a u32 or a u64, and returns either type.
struct Murmur {
  template <class Word> static DFCUDA_FN Word hash(Word key) { return mix(key); }
};

// For keys that are random already, or dense keys with a power-of-two or prime capacity.
struct Identity {
  template <class Word> static DFCUDA_FN Word hash(Word key) { return key; }
};

} // namespace dfcuda
