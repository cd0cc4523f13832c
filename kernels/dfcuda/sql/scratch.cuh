// Bitmaps and arrays that one stage writes and later ones read. A NULL index names no element.
#pragma once

#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

template <class> DFCUDA_FN void set_bit(u8* bitmap, Nullable<u32> index) {
  u32* word = reinterpret_cast<u32*>(bitmap) + index.value / 32;
  const u32 bit = 1u << index.value % 32;
  // A stale word only costs the atomic.
  if (index.valid && !(*word & bit))
    fetch_or(word, bit);
}

template <class> DFCUDA_FN Truth has_bit(const u8* bitmap, Nullable<u32> index) {
  const u32 word = element<u32>(bitmap, index.valid ? index.value / 32 : 0);
  return some(bool(index.valid & word >> index.value % 32));
}

template <class, class T> DFCUDA_FN void put(u8* array, Nullable<u32> index, Nullable<T> x) {
  if (index.valid)
    reinterpret_cast<T*>(array)[index.value] = x.valid ? x.value : T{};
}

template <class T> DFCUDA_FN Nullable<T> get(const u8* array, Nullable<u32> index) {
  return index.valid ? some(element<T>(array, index.value)) : null<T>();
}

} // namespace dfcuda::sql
