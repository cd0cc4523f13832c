// Measures the chunks of a column, and packs them into one resident column. A block takes a chunk.
// Types are told apart at run time, so that one compiled module loads every table.
#pragma once

#include "dfcuda/column/access.cuh"
#include "dfcuda/scan.cuh"

namespace dfcuda {

template <class Body> DFCUDA_FN void for_each_chunk(const ChunkArgs& args, Body body) {
  for (u64 index = block_rank(); index < args.count; index += block_count())
    body(args.chunks[index], index);
}

template <class T, class Join> DFCUDA_FN Scanned<T> scan_chunk(T value, Join join) {
  static_assert(sizeof(T) * WARP_LANES <= CHUNK_SHARED_BYTES, "each warp needs a T");
  block_barrier();
  return block_scan(value, reinterpret_cast<T*>(shared_memory()), join);
}

DFCUDA_FN Scanned<u64> sum_over_chunk(u64 bytes) {
  return scan_chunk(bytes, [](u64 a, u64 b) { return a + b; });
}

template <class Signed>
DFCUDA_FN Nullable<i128> chunk_integer(const ChunkArgs& args, const ColumnChunk& chunk, u32 row) {
  const Nullable<Signed> x = decode<Signed>(chunk.data, 0, row);
  return {args.is_signed ? i128(x.value) : i128(Bits<Signed>(x.value)), x.valid};
}

DFCUDA_FN Nullable<i128> chunk_number(const ChunkArgs& args, const ColumnChunk& chunk, u32 row) {
  switch (args.type_bytes) {
  case 1:
    return chunk_integer<i8>(args, chunk, row);
  case 2:
    return chunk_integer<i16>(args, chunk, row);
  case 4:
    return chunk_integer<i32>(args, chunk, row);
  case 8:
    return chunk_integer<i64>(args, chunk, row);
  case 16:
    return chunk_integer<i128>(args, chunk, row);
  }
  const Nullable<bool> truth = decode<bool>(chunk.data, 0, row);
  return {truth.value, truth.valid};
}

// A NULL is empty, whatever lies under it.
DFCUDA_FN Nullable<Text> chunk_text(const ChunkArgs& args, const ColumnChunk& chunk, u32 row) {
  const Nullable<Text> text =
      chunk.has_codes ? fetch_text<4, false>(args.entries, decode<u32>(chunk.data, 0, row))
                      : decode<Text>(chunk.data, 0, row);
  return text.valid ? text : null<Text>();
}

DFCUDA_FN void write_narrow(const ChunkArgs& args, u64 index, u128 value) {
  if (args.width == 1)
    args.values[index] = u8(value);
  else if (args.width == 2)
    reinterpret_cast<u16*>(args.values)[index] = u16(value);
  else if (args.width == 4)
    reinterpret_cast<u32*>(args.values)[index] = u32(value);
  else if (args.width == 8)
    reinterpret_cast<u64*>(args.values)[index] = u64(value);
  else
    reinterpret_cast<u128*>(args.values)[index] = value;
}

// Chunks share words of the bitmap. Each bit starts clear and is flipped at most once.
DFCUDA_FN void mark_null(const ChunkArgs& args, u64 row) {
  fetch_xor(&args.nulls[row / 32], 1u << row % 32);
}

// It starts empty, with its ends crossed.
struct NumberRange {
  i128 min = i128(~u128(0) >> 1);
  i128 max = -i128(~u128(0) >> 1) - 1;
};

DFCUDA_KERNEL(measure_numbers, ChunkArgs) {
  const auto join = [](NumberRange a, NumberRange b) {
    return NumberRange{lesser(a.min, b.min), greater(a.max, b.max)};
  };
  for_each_chunk(args, [&](const ColumnChunk& chunk, u64 index) {
    NumberRange own;
    for (u32 row = thread_rank(); row < chunk.rows; row += block_size())
      if (const Nullable<i128> x = chunk_number(args, chunk, row); x.valid)
        own = join(own, {x.value, x.value});
    if (const NumberRange all = scan_chunk(own, join).total; thread_rank() == 0)
      args.extents[index] = {u64(all.min), u64(all.min >> 64), u64(all.max), u64(all.max >> 64), 0};
  });
}

DFCUDA_KERNEL(pack_numbers, ChunkArgs) {
  const u128 min = u128(args.min_high) << 64 | args.min_low;
  for_each_chunk(args, [&](const ColumnChunk& chunk, u64) {
    for (u32 row = thread_rank(); row < chunk.rows; row += block_size()) {
      const Nullable<i128> x = chunk_number(args, chunk, row);
      u128 packed = 0;
      if (!x.valid)
        mark_null(args, chunk.first_row + row);
      else
        packed = args.new_codes ? args.new_codes[u32(x.value)] : u128(x.value) - min;
      write_narrow(args, chunk.first_row + row, packed);
    }
  });
}

DFCUDA_KERNEL(measure_strings, ChunkArgs) {
  for_each_chunk(args, [&](const ColumnChunk& chunk, u64 index) {
    u64 own = 0;
    for (u32 row = thread_rank(); row < chunk.rows; row += block_size())
      own += chunk_text(args, chunk, row).value.length;
    if (const u64 bytes = sum_over_chunk(own).total; thread_rank() == 0)
      args.extents[index] = {0, 0, 0, 0, bytes};
  });
}

// Writes the bound after each string. The first bound is 0 already.
DFCUDA_KERNEL(pack_strings, ChunkArgs) {
  for_each_chunk(args, [&](const ColumnChunk& chunk, u64) {
    u64 written = chunk.first_byte;
    for (u32 first = 0; first < chunk.rows; first += block_size()) {
      const u32 row = first + thread_rank();
      const Nullable<Text> text = row < chunk.rows ? chunk_text(args, chunk, row) : null<Text>();
      const Scanned<u64> lengths = sum_over_chunk(text.value.length);
      const u64 begin = written + lengths.before;
      written += lengths.total;
      if (row >= chunk.rows)
        continue;
      if (!text.valid)
        mark_null(args, chunk.first_row + row);
      for (u64 i = 0; i < text.value.length; ++i)
        args.bytes[begin + i] = text.value.bytes[i];
      write_narrow(args, chunk.first_row + row + 1, begin + text.value.length);
    }
  });
}

} // namespace dfcuda
