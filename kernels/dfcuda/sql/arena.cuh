// Room for new strings. A row that finds none is suspended, and the next launch has a new arena.
#pragma once

#include "dfcuda/atomic.cuh"
#include "dfcuda/column/text_words.cuh"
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

// For a string that another multiprocessor may have just made, which L1 would not show.
DFCUDA_CALLED_FN bool equals_fresh(Text made, Text own) {
  if (made.length != own.length)
    return false;
  BasicTextWords<true> theirs(made.bytes, made.length);
  for (TextWords ours(own.bytes, own.length); ours.has_next();)
    if (ours.next() != theirs.next())
      return false;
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

  DFCUDA_FN void put(u8 byte) { put(byte, 1u); }
  // Its other bytes are 0.
  DFCUDA_FN void put(u64 part, u32 count) {
    const u32 used = length % sizeof(u64);
    if (used + count >= sizeof(u64) && bytes)
      reinterpret_cast<u64*>(bytes)[length / sizeof(u64)] = word | part << 8 * used;
    word = used + count >= sizeof(u64) ? part >> 1 >> (63 - 8 * used) : word | part << 8 * used;
    length += count;
  }
  // Each word passes through `change`.
  template <class Change> DFCUDA_FN void put(Text text, Change change) {
    if (!bytes) {
      length += text.length;
      return;
    }
    for (TextWords words(text.bytes, text.length); words.has_next();) {
      const u32 count = words.next_bytes();
      put(change(words.next()), count);
    }
  }
  DFCUDA_FN void put(Text text) {
    put(text, [](u64 part) { return part; });
  }
  DFCUDA_FN void flush() const {
    if (bytes && length % sizeof(u64) != 0)
      reinterpret_cast<u64*>(bytes)[length / sizeof(u64)] = word;
  }
};

// Calls `write` twice: to measure the string, and to make it. With no room, it is empty.
template <class Write> DFCUDA_FN Text make_text(Status* status, Write write) {
  TextWriter writer;
  write(writer);
  writer = {allocate(status->arena, writer.length)};
  if (writer.bytes)
    write(writer);
  writer.flush();
  return {writer.bytes, writer.length};
}

} // namespace dfcuda::sql
