// Room for new strings. A row that finds none is suspended, and the next launch has a new arena.
#pragma once

#include "dfcuda/atomic.cuh"
#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

// Null if there is no room.
DFCUDA_CALLED_FN u8* allocate(Arena& arena, u64 length) {
  const u64 shard = grid_rank() / WARP_LANES % ARENA_SHARDS, size = arena.half / ARENA_SHARDS;
  if (const u64 at = fetch_add(&arena.shards_used[shard], length); at + length <= size)
    return arena.bytes + shard * size + at;
  if (const u64 at = fetch_add(&arena.rest_used, length); at + length <= arena.half)
    return arena.bytes + arena.half + at;
  arena.is_starved[grid_rank()] = true;
  return nullptr;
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

// With no memory, it only counts.
struct TextWriter {
  u8* bytes = nullptr;
  u64 length = 0;

  DFCUDA_FN void put(u8 byte) {
    if (bytes)
      bytes[length] = byte;
    ++length;
  }
  DFCUDA_FN void put(Text text) {
    for (u64 at = 0; bytes && at < text.length; ++at)
      bytes[length + at] = text.bytes[at];
    length += text.length;
  }
};

// Calls `write` twice: to measure the string, and to make it. With no room, it is empty.
template <class Write> DFCUDA_FN Text make_text(Status* status, Write write) {
  TextWriter writer;
  write(writer);
  writer = {allocate(status->arena, writer.length)};
  if (writer.bytes)
    write(writer);
  return {writer.bytes, writer.length};
}

} // namespace dfcuda::sql
