// Each of these passes on a value that lies within min ..= max. They differ in what they do with
// the rest.
#pragma once

#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

template <class T> DFCUDA_FN bool is_outside(Nullable<T> x, Nullable<T> min, Nullable<T> max) {
  return x.valid && (x.value < min.value || max.value < x.value);
}

template <class T>
DFCUDA_FN Nullable<T> null_outside(Nullable<T> x, Nullable<T> min, Nullable<T> max) {
  return {x.value, x.valid && !is_outside(x, min, max)};
}

template <class T>
DFCUDA_FN Nullable<T> check_cast(Status* status, Nullable<T> x, Nullable<T> min, Nullable<T> max) {
  return is_outside(x, min, max) ? fail<T>(status, ERROR_CAST) : x;
}

template <class T>
DFCUDA_FN Nullable<T> check_rounding(Status* status, Nullable<T> x, Nullable<T> min,
                                     Nullable<T> max) {
  return is_outside(x, min, max) ? fail<T>(status, "check_rounding") : x;
}

template <class T>
DFCUDA_FN Nullable<T> check_timestamp(Status* status, Nullable<T> x, Nullable<T> min,
                                      Nullable<T> max) {
  return is_outside(x, min, max) ? fail<T>(status, "check_timestamp") : x;
}

} // namespace dfcuda::sql
