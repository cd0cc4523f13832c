// LIKE for a pattern that is plain text between percent signs. In UTF-8 that is a search for bytes.
#pragma once

#include "dfcuda/sql/compare.cuh"

namespace dfcuda::sql {

constexpr u64 NOT_FOUND = ~u64(0);

// Where `part`, which is not empty, first ends in the text.
//
// It reads aligned words, which every allocation is made of, and tests the part's first four bytes
// at each of a word's eight places.
DFCUDA_FN u64 end_of_first(Text text, Text part) {
  if (part.length > text.length)
    return NOT_FOUND;
  u32 head = 0, mask = 0;
  for (u32 i = 0; i < sizeof(head) && i < part.length; ++i)
    head |= u32(part.bytes[i]) << 8 * i, mask |= 0xFFu << 8 * i;

  const u64 begin = reinterpret_cast<u64>(text.bytes), end = begin + text.length;
  const u64 last_start = end - part.length;
  u64 address = begin & ~u64(7), word = *reinterpret_cast<const u64*>(address);
  for (; address <= last_start; address += 8) {
    const u64 next = address + 8 < end ? *reinterpret_cast<const u64*>(address + 8) : 0;
    const u64 straddling = word >> 32 | next << 32;
    u32 hits = 0;
    DFCUDA_UNROLL
    for (u32 i = 0; i < 8; ++i)
      hits |= u32(((u32((i < 4 ? word : straddling) >> 8 * (i % 4)) ^ head) & mask) == 0) << i;
    for (; hits; hits &= hits - 1) {
      const u64 start = address + lowest_bit(hits);
      if (begin <= start && start <= last_start &&
          same_bytes(reinterpret_cast<const u8*>(start), part.bytes, part.length))
        return start + part.length - begin;
    }
    word = next;
  }
  return NOT_FOUND;
}

// These two give what is left of the text, or NULL if it does not match.
template <class> DFCUDA_FN Nullable<Text> after_part(Nullable<Text> text, Nullable<Text> part) {
  const u64 end = text.valid ? end_of_first(text.value, part.value) : NOT_FOUND;
  return {{text.value.bytes + end, text.value.length - end}, end != NOT_FOUND};
}

template <class>
DFCUDA_FN Nullable<Text> between_affixes(Nullable<Text> text, Nullable<Text> prefix,
                                         Nullable<Text> suffix) {
  const auto [bytes, length] = text.value;
  const u64 before = prefix.value.length, after = suffix.value.length;
  return {{bytes + before, length - before - after},
          text.valid && length >= before + after &&
              (!before || same_bytes(bytes, prefix.value.bytes, before)) &&
              (!after || same_bytes(bytes + length - after, suffix.value.bytes, after))};
}

// text LIKE prefix%part%part%suffix
template <class, class... Parts>
DFCUDA_FN Truth like_parts(Nullable<Text> text, Nullable<Text> prefix, Nullable<Text> suffix,
                           Parts... parts) {
  Nullable<Text> rest = between_affixes<Text>(text, prefix, suffix);
  ((rest = after_part<Text>(rest, parts)), ...);
  return {rest.valid, text.valid};
}

} // namespace dfcuda::sql
