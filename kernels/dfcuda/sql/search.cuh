// Functions that look for one string in another. In UTF-8 that is a search for bytes.
#pragma once

#include "dfcuda/sql/like.cuh"
#include "dfcuda/sql/text.cuh"

namespace dfcuda::sql {

// These two give where `part` starts, or NOT_FOUND.
DFCUDA_CALLED_FN u64 find_first(Text text, Text part) {
  const u64 end = part.length ? end_of_first(text, part) : 0;
  return end == NOT_FOUND ? NOT_FOUND : end - part.length;
}
DFCUDA_CALLED_FN u64 find_last(Text text, Text part) {
  for (u64 end = text.length; end >= part.length; --end)
    if (same_bytes(text.bytes + end - part.length, part.bytes, part.length))
      return end - part.length;
  return NOT_FOUND;
}

template <class> DFCUDA_FN Truth has_part(Nullable<Text> text, Nullable<Text> part) {
  const bool valid = text.valid && part.valid;
  return {valid && find_first(text.value, part.value) != NOT_FOUND, valid};
}
template <class> DFCUDA_FN Truth has_prefix(Nullable<Text> text, Nullable<Text> prefix) {
  const bool valid = text.valid && prefix.valid;
  return {valid && between_affixes<Text>(text, prefix, some(Text{})).valid, valid};
}
template <class> DFCUDA_FN Truth has_suffix(Nullable<Text> text, Nullable<Text> suffix) {
  const bool valid = text.valid && suffix.valid;
  return {valid && between_affixes<Text>(text, some(Text{}), suffix).valid, valid};
}

// In characters, from 1. It is 0 if there is no such part.
template <class> DFCUDA_FN Nullable<i64> position_of(Nullable<Text> text, Nullable<Text> part) {
  if (!text.valid || !part.valid)
    return null<i64>();
  const u64 at = find_first(text.value, part.value);
  return some(i64(at == NOT_FOUND ? 0 : count_characters(slice_bytes(text.value, 0, at)) + 1));
}

// Drops the characters that are in `set` from one end.
DFCUDA_CALLED_FN Text strip(Text text, Text set, bool from_end) {
  while (text.length > 0) {
    const u64 cut = from_end ? previous_character(text, text.length) : next_character(text, 0);
    const Text head = slice_bytes(text, 0, cut), tail = slice_bytes(text, cut, text.length);
    if (find_last(set, from_end ? tail : head) == NOT_FOUND)
      break;
    text = from_end ? head : tail;
  }
  return text;
}

template <class> DFCUDA_FN Nullable<Text> trim_start(Nullable<Text> text, Nullable<Text> set) {
  return text.valid && set.valid ? some(strip(text.value, set.value, false)) : null<Text>();
}
template <class> DFCUDA_FN Nullable<Text> trim_end(Nullable<Text> text, Nullable<Text> set) {
  return text.valid && set.valid ? some(strip(text.value, set.value, true)) : null<Text>();
}

// Fields count from 1 at the start, or from -1 at the end. One that is missing is empty.
DFCUDA_CALLED_FN Text nth_field(Text text, Text delimiter, i64 position) {
  const bool from_end = position < 0;
  for (u64 left = from_end ? -u64(position) : position;; --left) {
    const u64 at = delimiter.length == 0 ? NOT_FOUND
                   : from_end            ? find_last(text, delimiter)
                                         : find_first(text, delimiter);
    if (at == NOT_FOUND)
      return slice_bytes(text, 0, left == 1 ? text.length : 0);
    const Text head = slice_bytes(text, 0, at);
    const Text tail = slice_bytes(text, at + delimiter.length, text.length);
    if (left == 1)
      return from_end ? tail : head;
    text = from_end ? head : tail;
  }
}

template <class>
DFCUDA_FN Nullable<Text> split_part(Status* status, Nullable<Text> text, Nullable<Text> delimiter,
                                    Nullable<i64> position) {
  if (!text.valid || !delimiter.valid || !position.valid)
    return null<Text>();
  if (position.value == 0)
    return fail<Text>(status, "split_part");
  return some(nth_field(text.value, delimiter.value, position.value));
}

} // namespace dfcuda::sql
