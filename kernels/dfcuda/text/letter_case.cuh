// Unicode's lower and upper case. The host lists what they do to the characters beyond ASCII.
#pragma once

#include "dfcuda/sql/arena.cuh"
#include "dfcuda/sql/text.cuh"
#include "dfcuda/text/args.cuh"

namespace dfcuda::sql {

// Up to four bytes of UTF-8, as a number that sorts as their characters do.
DFCUDA_FN u32 character_key(const u8* bytes, u64 length) {
  u32 key = 0;
  for (u32 at = 0; at < sizeof(key); ++at)
    key = key << 8 | (at < length ? bytes[at] : 0);
  return key;
}

// The last of a table's records whose character is not after this one. The first is for NUL.
DFCUDA_CALLED_FN const u8* case_record(Text table, u32 key) {
  u64 low = 0;
  for (u64 high = table.length / CASE_RECORD_BYTES; high - low > 1;) {
    const u64 middle = (low + high) / 2;
    (character_key(table.bytes + middle * CASE_RECORD_BYTES, sizeof(key)) <= key ? low : high) =
        middle;
  }
  return table.bytes + low * CASE_RECORD_BYTES;
}

// Whether the nearest character on one side of `at` that counts for case is a letter that has one.
DFCUDA_CALLED_FN bool touches_cased(Text text, u64 at, bool forward, Text classes) {
  while (at != (forward ? text.length : 0)) {
    const u64 next = forward ? next_character(text, at) : previous_character(text, at);
    const u64 begin = lesser(at, next), length = greater(at, next) - begin;
    const u8 kind = case_record(classes, character_key(text.bytes + begin, length))[CASE_VALUE_AT];
    if (kind != CASE_IGNORABLE)
      return kind == CASE_CASED;
    at = next;
  }
  return false;
}

// Only lower case has `classes`, for the sigma that ends a word.
DFCUDA_CALLED_FN Text with_case(Status* status, Text text, Text table, Text classes) {
  constexpr u32 CAPITAL_SIGMA = 0xCEA30000;
  const u8 first = classes.length ? 'A' : 'a';
  // For up to eight ASCII characters: the top bit of each sum says if a bound is reached.
  const auto ascii = [&](u64 word) {
    const u64 letters =
        (word + in_each_byte(0x80 - first)) ^ (word + in_each_byte(0x80 - first - 26));
    return word ^ (letters & in_each_byte(0x80)) >> 2;
  };
  u64 seen = 0, changed = 0;
  for (TextWords words(text.bytes, text.length); words.has_next();) {
    const u64 word = words.next();
    seen |= word, changed |= word ^ ascii(word);
  }
  if ((seen & in_each_byte(0x80)) == 0)
    return changed ? make_text(status, [&](TextWriter& out) { out.put(text, ascii); }) : text;
  return make_text(status, [&](TextWriter& out) {
    for (u64 at = 0, end; at < text.length; at = end) {
      if (end = at + 1; text.bytes[at] < 0x80) {
        out.put(u8(ascii(text.bytes[at])));
        continue;
      }
      end = next_character(text, at);
      const u32 key = character_key(text.bytes + at, end - at);
      const u8* record = case_record(table, key);
      if (key == CAPITAL_SIGMA && classes.length && touches_cased(text, at, false, classes) &&
          !touches_cased(text, end, true, classes))
        out.put(u8(0xCF)), out.put(u8(0x82));
      else if (character_key(record, sizeof(key)) == key)
        out.put(Text{record + CASE_VALUE_AT + 1, record[CASE_VALUE_AT]});
      else
        out.put(slice_bytes(text, at, end));
    }
  });
}

template <class>
DFCUDA_FN Nullable<Text> change_case(Status* status, Nullable<Text> text, Nullable<Text> table,
                                     Nullable<Text> classes) {
  return text.valid ? some(with_case(status, text.value, table.value, classes.value)) : text;
}

} // namespace dfcuda::sql
