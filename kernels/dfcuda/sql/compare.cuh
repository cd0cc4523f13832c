// Comparisons. Floats treat the two zeros as one, and otherwise follow the total order.
#pragma once

#include "dfcuda/column/text_words.cuh"
#include "dfcuda/order.cuh"
#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

template <class T> DFCUDA_FN T fold_zero(T x) {
  if constexpr (is_float<T>)
    return from_bits<T>(to_bits(x) == sign_bit<T>() ? 0 : to_bits(x));
  else
    return x;
}

template <class T> DFCUDA_FN bool identical(T a, T b) { return to_bits(a) == to_bits(b); }

DFCUDA_FN bool identical(Text a, Text b) { return is_same_text(a, b); }

template <class T> DFCUDA_FN bool before(T a, T b) { return precedes(fold_zero(a), fold_zero(b)); }

DFCUDA_CALLED_FN bool before(Text a, Text b) {
  const u64 shorter = lesser(a.length, b.length), at = common_prefix(a.bytes, b.bytes, shorter);
  return at < shorter ? a.bytes[at] < b.bytes[at] : a.length < b.length;
}

template <class, class T> DFCUDA_FN Truth equal(Nullable<T> a, Nullable<T> b) {
  const bool valid = a.valid && b.valid;
  return {valid && identical(fold_zero(a.value), fold_zero(b.value)), valid};
}

template <class, class T> DFCUDA_FN Truth less(Nullable<T> a, Nullable<T> b) {
  const bool valid = a.valid && b.valid;
  return {valid && before(a.value, b.value), valid};
}

template <class, class T> DFCUDA_FN Truth not_distinct(Nullable<T> a, Nullable<T> b) {
  return some(a.valid == b.valid && (!a.valid || equal<bool>(a, b).value));
}

// Like DataFusion's IN, this tells the two zeros apart.
template <class T> DFCUDA_FN Truth in_list(Nullable<T> x, const Literal* list, u32 count) {
  bool valid = x.valid;
  for (u32 i = 0; x.valid && i < count; ++i) {
    const Nullable<T> item = literal<T>(list[i]);
    if (item.valid && identical(x.value, item.value))
      return some(true);
    valid &= item.valid;
  }
  return {false, valid};
}

} // namespace dfcuda::sql
