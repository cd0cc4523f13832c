// Decompresses ZSTD in two kernels.
//
// A block's entropy coding can only be read by one thread. So the first kernel gives each ZSTD
// block few threads, and thousands run at once. It leaves literals and sequences in scratch memory,
// from which the second writes each page.
#pragma once

#include "dfcuda/parquet/matches.cuh"
#include "dfcuda/parquet/zstd/literals.cuh"
#include "dfcuda/parquet/zstd/sequences.cuh"

namespace dfcuda::parquet::zstd {

DFCUDA_FN void decode_block(const DecodeArgs& args, ZstdBlock& block) {
  struct Decoders {
    LiteralDecoder literals;
    SequenceDecoder sequences;
  };
  static_assert(sizeof(Decoders) <= ZSTD_SHARED_BYTES && ZSTD_THREADS == 2 * WARP_LANES);
  Decoders& decoders = *reinterpret_cast<Decoders*>(shared_memory());
  const u8* frame = args.uploaded + block.frame;
  if (thread_rank() >= WARP_LANES)
    decoders.sequences.decode(block, frame,
                              reinterpret_cast<Sequence*>(args.scratch + block.sequences));
  else if (!decoders.literals.decode(block, frame, args.scratch + block.literals))
    Reporter{args.status, block.owner}(DAMAGED_COMPRESSION);
}

// A block's sequences, and what the blocks before it have left.
struct BlockWriter {
  const Sequence* sequences;
  u32 count, written;
  RepeatedOffsets repeated;

  // The first sequence that ends after this position.
  DFCUDA_FN const Sequence* find(u32 position) const {
    u32 found = 0;
    for (u32 step = 1u << highest_bit(count); step > 0; step /= 2)
      if (found + step <= count && sequences[found + step - 1].output_end <= position)
        found += step;
    return sequences + found;
  }

  // For the tile of `size` bytes at this position in the block.
  DFCUDA_FN bool note_sources(u32 start, u32 size) const {
    // An odd number avoids bank conflicts.
    constexpr u32 OWN_BYTES = TILE_BYTES / BULK_THREADS + 1;
    const u32 first = thread_rank() * OWN_BYTES;
    if (first >= size)
      return true;
    const Sequence* next = find(start + first);
    Sequence before = next > sequences ? next[-1] : Sequence{}, own = *next;
    bool is_intact = true;
    for (u32 byte = first; byte < lesser(first + OWN_BYTES, size); ++byte) {
      if (start + byte == own.output_end)
        before = own, own = *++next;
      const u32 literal = u32(before.literals_end) + (start + byte - u32(before.output_end));
      const u32 offset = resolve(own.offset, repeated);
      const bool is_literal = literal < own.literals_end;
      shared<Sources>()[byte] = is_literal ? FROM_LITERALS + literal : byte - offset;
      is_intact &= is_literal || offset - 1 < written + start + byte;
    }
    return is_intact;
  }
};

DFCUDA_FN bool write_frame(const DecodeArgs& args, const CompressedBytes& item, u8* out) {
  BlockWriter writer{nullptr, 0, 0, {1, 4, 8}};
  for (u32 index = item.first_block; index < item.first_block + item.blocks; ++index) {
    const ZstdBlock& block = args.zstd_blocks[index];
    const u32 size = block.output_bytes;
    if (size > item.to_bytes - writer.written)
      return false;
    const u8* literals = block.literals_kind == LITERALS_RAW
                             ? args.uploaded + block.frame + block.literals_at
                             : args.scratch + block.literals;
    writer.sequences = reinterpret_cast<const Sequence*>(args.scratch + block.sequences);
    writer.count = block.sequence_count;
    if (writer.count == 0)
      gather_bytes(out + writer.written, size, [&](u32 i) { return literals[i]; });
    for (u32 start = 0; writer.count > 0 && start < size; start += TILE_BYTES) {
      const u32 count = lesser(size - start, TILE_BYTES);
      if (block_any(!writer.note_sources(start, count)))
        return false;
      copy_tile(out + writer.written + start, literals, count);
    }
    const RepeatedOffsets before = writer.repeated, after = block.repeated;
    writer.repeated = {resolve(after.first, before), resolve(after.second, before),
                       resolve(after.third, before)};
    writer.written += size;
  }
  return writer.written == item.to_bytes;
}

} // namespace dfcuda::parquet::zstd
