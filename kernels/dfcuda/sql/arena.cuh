// Room for new strings. A row that finds none is suspended, and the next launch has a new arena.
#pragma once

#include "dfcuda/atomic.cuh"
#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

DFCUDA_FN u64 whole_words(u64 bytes) { return (bytes + sizeof(u64) - 1) & ~(sizeof(u64) - 1); }

// Gives whole words. Null if there is no room.
DFCUDA_CALLED_FN u8* allocate(Arena& arena, u64 length) {
  length = whole_words(length);
  ArenaSpan own = arena.spans[grid_rank()];
  if (own.end == 0)
    own = {grid_rank() * arena.slice, (grid_rank() + 1) * arena.slice};
  if (own.begin + length > own.end) {
    const u64 piece = greater(length, whole_words(arena.slice / 2));
    const u64 at = fetch_add(&arena.rest_used, piece);
    if (at + piece > arena.half) {
      arena.is_starved[grid_rank()] = true;
      return nullptr;
    }
    own = {arena.half + at, arena.half + at + piece};
  }
  arena.spans[grid_rank()] = {own.begin + length, own.end};
  return arena.bytes + own.begin;
}

DFCUDA_FN bool lies_in(const Arena& arena, Text text) {
  return u64(text.bytes) - u64(arena.bytes) < 2 * arena.half;
}

// For a string that another multiprocessor may have just made, which L1 would not show. The arena
// is made of whole words.
DFCUDA_CALLED_FN bool equals_fresh(Text made, Text own) {
  if (made.length != own.length)
    return false;
  for (u64 i = 0, word = 0; i < own.length; ++i) {
    const u64 address = u64(made.bytes + i), offset = address % sizeof(u64);
    if (i == 0 || offset == 0)
      word = load_relaxed(reinterpret_cast<const u64*>(address - offset));
    if (u8(word >> 8 * offset) != own.bytes[i])
      return false;
  }
  return true;
}

// Whether the row must be tried again. The next one starts afresh.
template <class> DFCUDA_FN Truth take_starved(Status* status) {
  u8& flag = status->arena.is_starved[grid_rank()];
  const bool was_set = flag;
  if (was_set)
    flag = false;
  return some(was_set);
}

// It stores a word at a time, since lanes' strings lie far apart. With no memory, it only counts.
struct TextWriter {
  u8* bytes = nullptr;
  u64 length = 0;
  u64 word = 0;

  DFCUDA_FN void put(u8 byte) {
    word |= u64(byte) << 8 * (length % sizeof(u64));
    if (++length % sizeof(u64) == 0)
      flush();
  }
  DFCUDA_FN void put(Text text) {
    if (!bytes)
      length += text.length;
    for (u64 at = 0; bytes && at < text.length; ++at)
      put(text.bytes[at]);
  }
  DFCUDA_FN void flush() {
    if (bytes)
      reinterpret_cast<u64*>(bytes)[(length - 1) / sizeof(u64)] = word;
    word = 0;
  }
};

// Calls `write` twice: to measure the string, and to make it. With no room, it is empty.
template <class Write> DFCUDA_FN Text make_text(Status* status, Write write) {
  TextWriter writer;
  write(writer);
  writer = {allocate(status->arena, writer.length)};
  if (writer.bytes)
    write(writer);
  if (writer.length % sizeof(u64) != 0)
    writer.flush();
  return {writer.bytes, writer.length};
}

} // namespace dfcuda::sql
