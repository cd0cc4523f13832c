// Normalized keys: unsigned numbers that sort as the values do. Floats follow the total order.
#pragma once

#include "dfcuda/column/access.cuh"
#include "dfcuda/column/text_words.cuh"
#include "dfcuda/order.cuh"
#include "dfcuda/sort/args.cuh"

namespace dfcuda {

// Of a NULL, only the first part means anything.
struct NormalizedKey {
  u64 parts[KEY_PARTS];
  bool valid;
};

DFCUDA_FN u64 load_bits(const MaterializedColumn& column, u32 row) {
  return column.stride == 1   ? element<u8>(column.values, row)
         : column.stride == 2 ? element<u16>(column.values, row)
         : column.stride == 4 ? element<u32>(column.values, row)
                              : element<u64>(column.values, row);
}

// Most decimals fit 64 bits. If all do, only the last part varies, whatever their signs.
DFCUDA_FN NormalizedKey normalize(const KeyColumn& key, u32 row) {
  const bool valid = !key.column.validity || key.column.validity[row];
  u64 side = 0, high = 0, low = 0;
  if (key.kind == KEY_SIGNED && key.column.stride == sizeof(i128)) {
    const i128 value = element<i128>(key.column.values, row);
    const bool fits = value == i64(value);
    side = fits ? 1 : value < 0 ? 0 : 2;
    high = fits ? 0 : u64(value >> 64);
    low = fits ? u64(value) ^ sign_bit<u64>() : u64(value);
  } else if (key.kind != KEY_TEXT) {
    const u64 sign = u64(1) << (8 * key.column.stride - 1);
    low = load_bits(key.column, row);
    low ^= key.kind == KEY_UNSIGNED ? 0 : key.kind == KEY_FLOAT && low & sign ? 2 * sign - 1 : sign;
  }
  const u64 flip = key.descending ? ~u64(0) : 0;
  return {{valid == bool(key.nulls_first), side ^ flip, high ^ flip, low ^ flip}, valid};
}

// A NULL is stored as an empty string.
DFCUDA_FN Text text_of(const KeyColumn& key, u32 row) {
  return element<Text>(key.column.values, row);
}

constexpr u64 NO_DIFFERENCE = ~u64(0);

// Where two strings that agree up to `from` first differ, which may be where one ends.
DFCUDA_FN u64 first_difference(Text a, Text b, u64 from) {
  const u64 shorter = lesser(a.length, b.length);
  if (from < shorter && a.bytes != b.bytes) {
    const u64 at = from + common_prefix(a.bytes + from, b.bytes + from, shorter - from);
    if (at < shorter)
      return at;
  }
  return a.length == b.length ? NO_DIFFERENCE : shorter;
}

DFCUDA_FN u64 field_of(const KeyField& field, const KeyColumn& key, u32 row) {
  u64 bits = 0;
  if (field.part == KEY_PARTS) {
    const Text text = text_of(key, row);
    const u64 wanted = field.bits / 8, left = text.length - lesser(text.length, field.base);
    for (u64 at = 0; at < wanted; ++at)
      bits = bits << 8 | (at < left ? text.bytes[field.base + at] : 0);
    bits = (bits << LENGTH_BITS | lesser(left, wanted)) ^ (key.descending ? ~u64(0) : 0);
  } else {
    const NormalizedKey normalized = normalize(key, row);
    // A mask, since an index would put the parts in local memory.
    u64 chosen = 0;
    DFCUDA_UNROLL
    for (u32 part = 0; part < KEY_PARTS; ++part)
      chosen |= normalized.parts[part] & -u64(part == field.part);
    if (field.part == 0 || normalized.valid)
      bits = (chosen - field.base) >> field.shift;
  }
  return bits & ~u64(0) >> (64 - field.bits);
}

// Negative if row `a` comes first, and 0 if the two are tied.
DFCUDA_FN int compare_rows(const SortArgs& args, u32 a, u32 b) {
  for (const KeyColumn* key = args.keys; key != args.keys + args.key_count; ++key) {
    const NormalizedKey x = normalize(*key, a), y = normalize(*key, b);
    DFCUDA_UNROLL
    for (u32 part = 0; part < KEY_PARTS; ++part)
      if (x.parts[part] != y.parts[part])
        return x.parts[part] < y.parts[part] ? -1 : 1;
    if (key->kind != KEY_TEXT)
      continue;
    const Text s = text_of(*key, a), t = text_of(*key, b);
    if (const u64 at = first_difference(s, t, 0); at != NO_DIFFERENCE) {
      const bool is_less = at == s.length || (at < t.length && s.bytes[at] < t.bytes[at]);
      return is_less != bool(key->descending) ? -1 : 1;
    }
  }
  return 0;
}

} // namespace dfcuda
