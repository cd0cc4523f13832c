// The kernels that turn Parquet's pages into the columns of a chunk.
#pragma once

#include "dfcuda/parquet/decompress.cuh"
#include "dfcuda/parquet/delta.cuh"
#include "dfcuda/parquet/hybrid.cuh"

namespace dfcuda::parquet {

struct Sections {
  Bytes levels, values;
  bool is_intact;
};

DFCUDA_FN Sections split_levels(Bytes data, u32 level_bytes) {
  ByteReader in{data};
  const u32 size = level_bytes == SIZE_IS_PREFIXED ? in.number(4) : level_bytes;
  const u32 start = in.skip(size);
  return {{data.data + start, size}, data.from(in.at), in.is_intact};
}

// Marks the NULLs, and tells the writer which values are wanted and in which rows.
DFCUDA_FN bool decode_levels(const DecodeArgs& args, const PageRows& page, Bytes levels,
                             ValueWriter& writer) {
  const u32 last = page.skip + page.take;
  ByteReader in{levels};
  const Run run = read_run(in, 1, 0, last);
  if (in.is_intact && !run.is_packed && run.payload == 1 && run.end == last)
    return true;

  // It holds each row's level first, and then each value's row, which is never in a later place.
  u32* rows = reinterpret_cast<u32*>(address_of(args, page.valid_rows));
  u32 skipped = 0;
  bool is_too_high = false;
  const bool is_intact = decode_hybrid(levels, 1, 0, last, [&](u32 row, u32 level) {
    is_too_high |= level > 1;
    if (row < page.skip)
      skipped += level;
    else
      rows[row - page.skip] = level;
  });
  if (block_any(!is_intact || is_too_high))
    return false;

  u32* validity = reinterpret_cast<u32*>(address_of(args, page.validity));
  u32 valid = 0;
  for (u32 row = thread_rank(); row - thread_rank() < page.take; row += block_size()) {
    const u32 level = row < page.take ? rows[row] : 0;
    const Scanned<u32> sums = running_sum(level);
    if (level > 0) {
      rows[valid + sums.before] = row;
    } else if (row < page.take) {
      fetch_xor(&validity[(page.first_row + row) / 32], 1u << (page.first_row + row) % 32);
      writer.store_row(row, 0);
    }
    valid += sums.total;
  }
  writer.first = running_sum(skipped).total;
  writer.last = writer.first + valid, writer.rows = rows;
  return true;
}

// Each is a four-byte length, and then its bytes.
DFCUDA_FN bool decode_plain_byte_arrays(Bytes bytes, const ValueWriter& writer) {
  const auto parse = [&](u32 at, u64 head) {
    const u32 end = at + 4 + lesser(u32(head), bytes.size);
    return Record{end <= bytes.size ? end : NO_RECORD, 1};
  };
  u32 done = 0;
  for (u32 at = 0, found = 1; done < writer.last && found > 0; done += found) {
    const Window window(bytes, at, parse);
    u32 number = done + window.before;
    window.for_each_record([&](u32 start, Record record) {
      if (writer.wants(number))
        writer.store_bytes(number, bytes.data + start + 4, record.end - start - 4);
      ++number;
    });
    at = window.end, found = window.total;
  }
  return done >= writer.last;
}

DFCUDA_FN bool decode_plain_booleans(Bytes bytes, const ValueWriter& writer) {
  if (u64(bytes.size) * 8 < writer.last)
    return false;
  writer.for_each_wanted(
      [&](u32 number) { writer.store(number, read_bits(bytes.data, number, 1)); });
  return true;
}

// BYTE_STREAM_SPLIT has all the values' first bytes, then their second bytes, and so on.
DFCUDA_FN bool decode_fixed(Bytes bytes, bool is_split, const ValueWriter& writer) {
  const u32 size = writer.format.stored_bytes, count = bytes.size / size;
  if (count < writer.last)
    return false;
  writer.for_each_wanted([&](u32 number) {
    writer.store_bytes(number, bytes.data + number * (is_split ? 1 : size), size,
                       is_split ? count : 1);
  });
  return true;
}

DFCUDA_FN bool decode_rle_booleans(Bytes bytes, const ValueWriter& writer) {
  const Sections runs = split_levels(bytes, SIZE_IS_PREFIXED);
  return runs.is_intact &&
         decode_hybrid(runs.levels, 1, writer.first, writer.last, [&](u32 number, u32 value) {
           value > 1 ? writer.report(DAMAGED_VALUES) : writer.store(number, value);
         });
}

DFCUDA_FN bool decode_indices(const DecodeArgs& args, const PageRows& page, Bytes bytes,
                              const ValueWriter& writer) {
  const u8* dictionary = address_of(args, page.dictionary);
  const auto look_up = [&](u32 number, u32 index) {
    if (index >= page.dictionary_entries)
      writer.report(DAMAGED_INDEX);
    else if (page.format.kind == VALUE_CODE)
      writer.store(number, u32(page.dictionary) + index);
    else
      writer.store_entry(number, dictionary, index);
  };
  return bytes.size > 0 &&
         decode_hybrid(bytes.from(1), bytes.data[0], writer.first, writer.last, look_up);
}

// The host has checked that the encoding suits the format.
DFCUDA_FN bool decode_values(const DecodeArgs& args, const PageRows& page, Bytes bytes,
                             const ValueWriter& writer) {
  switch (page.encoding) {
  case ENCODING_RLE_DICTIONARY:
    return decode_indices(args, page, bytes, writer);
  case ENCODING_RLE:
    return decode_rle_booleans(bytes, writer);
  case ENCODING_DELTA_BINARY_PACKED:
    return decode_delta_numbers(bytes, page.rows, writer);
  case ENCODING_DELTA_LENGTH_BYTE_ARRAY:
    return decode_delta_lengths(bytes, page.rows, writer);
  case ENCODING_DELTA_BYTE_ARRAY:
    return decode_delta_strings(bytes, page.rows, args.chunk + args.heap + page.in_heap, writer);
  default:
    if (page.format.stored_bytes > 0)
      return decode_fixed(bytes, page.encoding == ENCODING_BYTE_STREAM_SPLIT, writer);
    return page.format.kind == VALUE_BOOLEAN ? decode_plain_booleans(bytes, writer)
                                             : decode_plain_byte_arrays(bytes, writer);
  }
}

DFCUDA_FN Sections sections_of(const DecodeArgs& args, const PageRows& page) {
  return split_levels({address_of(args, page.data), page.data_bytes}, page.level_bytes);
}

DFCUDA_FN void decode(const DecodeArgs& args, PageRows page) {
  const Reporter report{args.status, page.owner};
  const Sections sections = sections_of(args, page);
  u8 *values = address_of(args, page.values), *encoded = address_of(args, page.encoded);
  const u32 last = page.skip + page.take;
  ValueWriter writer{page.format, values, encoded, args.chunk, report, page.skip, last, nullptr};
  if (!sections.is_intact || (page.validity && !decode_levels(args, page, sections.levels, writer)))
    report(DAMAGED_LEVELS);
  else if (writer.first < writer.last && !decode_values(args, page, sections.values, writer))
    report(DAMAGED_VALUES);
}

// Gives a DELTA_BYTE_ARRAY page its part of the heap. No more values than rows are wanted.
DFCUDA_FN void measure(const DecodeArgs& args, PageRows& page) {
  const Sections sections = sections_of(args, page);
  if (page.encoding != ENCODING_DELTA_BYTE_ARRAY || sections.values.size == 0)
    return;
  PrefixedStrings strings(sections.values, page.rows);
  const u32 last = lesser(page.skip + page.take, strings.count());
  for (u32 first = 0; first < last && strings.is_intact; first += block_size())
    strings.read(first, last);
  if (!strings.is_intact)
    Reporter{args.status, page.owner}(DAMAGED_VALUES);
  else if (thread_rank() == 0)
    page.in_heap = fetch_add(&args.status->heap_bytes, strings.total_bytes);
}

DFCUDA_KERNEL(decode_zstd_blocks, DecodeArgs) {
  for_each_item<ZstdBlock>(args, [&](ZstdBlock& block) { zstd::decode_block(args, block); });
}

DFCUDA_BOUNDED_KERNEL(decompress_pages, DecodeArgs, BULK_THREADS, 2) {
  for_each_item<CompressedBytes>(args, [&](CompressedBytes item) { decompress(args, item); });
}

DFCUDA_BOUNDED_KERNEL(measure_pages, DecodeArgs, BULK_THREADS, 2) {
  for_each_item<PageRows>(args, [&](PageRows& page) { measure(args, page); });
}

DFCUDA_BOUNDED_KERNEL(decode_pages, DecodeArgs, BULK_THREADS, 2) {
  for_each_item<PageRows>(args, [&](const PageRows& page) { decode(args, page); });
}

} // namespace dfcuda::parquet
