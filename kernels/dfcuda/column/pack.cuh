// Measures the pieces of a column, and packs them into one resident column. A block takes a piece.
// Types are told apart at run time, so that one compiled module loads every table.
#pragma once

#include "dfcuda/column/access.cuh"
#include "dfcuda/scan.cuh"

namespace dfcuda {

template <class Body> DFCUDA_FN void for_each_piece(const PieceArgs& args, Body body) {
  for (u64 index = block_rank(); index < args.count; index += block_count())
    body(args.pieces[index], index);
}

template <class T, class Join> DFCUDA_FN Scanned<T> scan_piece(T value, Join join) {
  static_assert(sizeof(T) * WARP_LANES <= PIECE_SHARED_BYTES, "each warp needs a T");
  block_barrier();
  return block_scan(value, reinterpret_cast<T*>(shared_memory()), join);
}

DFCUDA_FN Scanned<u64> sum_over_piece(u64 bytes) {
  return scan_piece(bytes, [](u64 a, u64 b) { return a + b; });
}

template <class Signed>
DFCUDA_FN Nullable<i128> piece_integer(const PieceArgs& args, const ColumnPiece& piece, u32 row) {
  const Nullable<Signed> x = decode<Signed>(piece.chunk, 0, row);
  return {args.is_signed ? i128(x.value) : i128(Bits<Signed>(x.value)), x.valid};
}

DFCUDA_FN Nullable<i128> piece_number(const PieceArgs& args, const ColumnPiece& piece, u32 row) {
  switch (args.type_bytes) {
  case 1:
    return piece_integer<i8>(args, piece, row);
  case 2:
    return piece_integer<i16>(args, piece, row);
  case 4:
    return piece_integer<i32>(args, piece, row);
  case 8:
    return piece_integer<i64>(args, piece, row);
  case 16:
    return piece_integer<i128>(args, piece, row);
  }
  const Nullable<bool> truth = decode<bool>(piece.chunk, 0, row);
  return {truth.value, truth.valid};
}

// A NULL is empty, whatever lies under it.
DFCUDA_FN Nullable<Text> piece_text(const PieceArgs& args, const ColumnPiece& piece, u32 row) {
  const Nullable<Text> text =
      piece.is_numbered ? fetch_text<4, false>(args.entries, decode<u32>(piece.chunk, 0, row))
                        : decode<Text>(piece.chunk, 0, row);
  return text.valid ? text : null<Text>();
}

DFCUDA_FN void write_narrow(const PieceArgs& args, u64 index, u128 value) {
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

// Pieces share words of the bitmap. Each bit starts clear and is flipped at most once.
DFCUDA_FN void mark_null(const PieceArgs& args, u64 row) {
  fetch_xor(&args.nulls[row / 32], 1u << row % 32);
}

// It starts empty, with its ends crossed.
struct NumberRange {
  i128 least = i128(~u128(0) >> 1);
  i128 greatest = -i128(~u128(0) >> 1) - 1;
};

DFCUDA_KERNEL(measure_numbers, PieceArgs) {
  const auto join = [](NumberRange a, NumberRange b) {
    return NumberRange{lesser(a.least, b.least), greater(a.greatest, b.greatest)};
  };
  for_each_piece(args, [&](const ColumnPiece& piece, u64 index) {
    NumberRange own;
    for (u32 row = thread_rank(); row < piece.rows; row += block_size())
      if (const Nullable<i128> x = piece_number(args, piece, row); x.valid)
        own = join(own, {x.value, x.value});
    if (const NumberRange all = scan_piece(own, join).total; thread_rank() == 0)
      args.extents[index] = {u64(all.least), u64(all.least >> 64), u64(all.greatest),
                             u64(all.greatest >> 64), 0};
  });
}

DFCUDA_KERNEL(pack_numbers, PieceArgs) {
  const u128 least = u128(args.least_high) << 64 | args.least_low;
  for_each_piece(args, [&](const ColumnPiece& piece, u64) {
    for (u32 row = thread_rank(); row < piece.rows; row += block_size()) {
      const Nullable<i128> x = piece_number(args, piece, row);
      u128 packed = 0;
      if (!x.valid)
        mark_null(args, piece.first_row + row);
      else
        packed = args.renumbering ? args.renumbering[u32(x.value)] : u128(x.value) - least;
      write_narrow(args, piece.first_row + row, packed);
    }
  });
}

DFCUDA_KERNEL(measure_strings, PieceArgs) {
  for_each_piece(args, [&](const ColumnPiece& piece, u64 index) {
    u64 own = 0;
    for (u32 row = thread_rank(); row < piece.rows; row += block_size())
      own += piece_text(args, piece, row).value.length;
    if (const u64 bytes = sum_over_piece(own).total; thread_rank() == 0)
      args.extents[index] = {0, 0, 0, 0, bytes};
  });
}

// Writes the bound after each string. The first bound is 0 already.
DFCUDA_KERNEL(pack_strings, PieceArgs) {
  for_each_piece(args, [&](const ColumnPiece& piece, u64) {
    u64 written = piece.first_byte;
    for (u32 first = 0; first < piece.rows; first += block_size()) {
      const u32 row = first + thread_rank();
      const Nullable<Text> text = row < piece.rows ? piece_text(args, piece, row) : null<Text>();
      const Scanned<u64> lengths = sum_over_piece(text.value.length);
      const u64 begin = written + lengths.before;
      written += lengths.total;
      if (row >= piece.rows)
        continue;
      if (!text.valid)
        mark_null(args, piece.first_row + row);
      for (u64 i = 0; i < text.value.length; ++i)
        args.bytes[begin + i] = text.value.bytes[i];
      write_narrow(args, piece.first_row + row + 1, begin + text.value.length);
    }
  });
}

} // namespace dfcuda
