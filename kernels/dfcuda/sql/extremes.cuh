// greatest and least. They skip NULLs, and unlike the comparisons they tell the two zeros apart.
#pragma once

#include "dfcuda/sql/compare.cuh"

namespace dfcuda::sql {

template <class T> DFCUDA_FN bool sorts_before(T a, T b) { return precedes(a, b); }
DFCUDA_FN bool sorts_before(Text a, Text b) { return before(a, b); }

template <class T> DFCUDA_FN Nullable<T> greater_of(Nullable<T> a, Nullable<T> b) {
  return !a.valid || (b.valid && sorts_before(a.value, b.value)) ? b : a;
}
template <class T> DFCUDA_FN Nullable<T> lesser_of(Nullable<T> a, Nullable<T> b) {
  return !a.valid || (b.valid && sorts_before(b.value, a.value)) ? b : a;
}

} // namespace dfcuda::sql
