// Room for new strings. A row that finds none is suspended, and the next launch has a new arena.
#pragma once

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

// Whether the row must be tried again. The next one starts afresh.
template <class> DFCUDA_FN Truth is_starved(Status* status) {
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
