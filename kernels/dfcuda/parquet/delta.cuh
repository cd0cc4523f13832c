// The three delta encodings. A block decodes a value on each thread at a time.
#pragma once

#include "dfcuda/parquet/writer.cuh"

namespace dfcuda::parquet {

// DELTA_BINARY_PACKED. Each thread walks the miniblocks' headers for itself.
class DeltaReader {
public:
  // There may be at most `max_count` values.
  DFCUDA_FN DeltaReader(Bytes bytes, u32 max_count) : in{bytes} {
    const u64 block = in.varint(), parts = in.varint(), total = in.varint();
    first_value = in.zigzag();
    in.is_intact &= block > 0 && block <= MAX_PAGE_BYTES && block % 128 == 0 && parts > 0 &&
                    parts <= block && u32(block) % u32(parts) == 0 &&
                    u32(block) / u32(parts) % 32 == 0 && total <= max_count;
    if (in.is_intact) {
      miniblock = miniblocks = u32(parts);
      miniblock_values = u32(block) / u32(parts), count = u32(total);
    }
  }

  u32 count = 0;

  DFCUDA_FN bool is_intact() const { return in.is_intact; }

  // The value numbered `first + thread_rank()`. Calls go through the values in order, from 0.
  DFCUDA_FN u64 read(u32 first) {
    const u32 number = first + thread_rank();
    const u64 own = number == 0 ? first_value : number < count ? delta(number - 1) : 0;
    const Scanned<u64> sums = running_sum(own);
    const u64 value = previous + sums.before + own;
    previous += sums.total;
    return value;
  }

  // What follows the values.
  DFCUDA_FN ByteReader rest() const {
    DeltaReader last = *this;
    if (count > 1)
      last.seek(count - 2);
    last.in.skip(last.miniblock_bytes());
    return last.in;
  }

private:
  // It stands at the start of the current miniblock, which holds the deltas up to `end`.
  ByteReader in;
  u32 miniblocks = 0, miniblock_values = 0, miniblock = 0, widths_at = 0, width = 0, end = 0;
  u64 first_value, min_delta = 0, previous = 0;

  DFCUDA_FN u64 miniblock_bytes() const { return u64(miniblock_values / 8) * width; }

  DFCUDA_FN void seek(u32 number) {
    for (; in.is_intact && number >= end; end += miniblock_values) {
      in.skip(miniblock_bytes());
      if (miniblock == miniblocks) {
        min_delta = in.zigzag();
        widths_at = in.skip(miniblocks), miniblock = 0;
      }
      width = in.is_intact ? in.bytes.data[widths_at + miniblock++] : 0;
      in.is_intact &= width <= 64;
    }
  }

  DFCUDA_FN u64 delta(u32 number) {
    seek(number);
    // Some writers do not pad the last miniblock.
    const u64 bit = u64(number + miniblock_values - end) * width;
    in.is_intact &= bit + width <= u64(in.left()) * 8;
    return in.is_intact ? min_delta + read_bits(in.bytes.data + in.at, bit, width) : 0;
  }
};

DFCUDA_FN bool decode_delta_numbers(Bytes bytes, u32 rows, const ValueWriter& writer) {
  DeltaReader values(bytes, rows);
  if (values.count < writer.last)
    return false;
  for (u32 first = 0; first < writer.last; first += block_size()) {
    const u64 value = values.read(first);
    if (writer.wants(first + thread_rank()))
      writer.store(first + thread_rank(), value);
  }
  return !block_any(!values.is_intact());
}

// DELTA_LENGTH_BYTE_ARRAY: the lengths, and then the bytes end to end.
struct DeltaLengthReader {
  DeltaReader lengths;
  ByteReader bytes;

  DFCUDA_FN DeltaLengthReader(Bytes page, u32 max_count)
      : lengths(page, max_count), bytes(lengths.rest()) {}

  // As for DeltaReader. The result may be used only if the reader is still intact.
  DFCUDA_FN Bytes read(u32 first) {
    const u32 value = u32(lengths.read(first));
    const u32 length = first + thread_rank() < lengths.count ? value : 0;
    const Scanned<u64> sums = running_sum<u64>(length);
    const u32 start = bytes.skip(sums.total);
    bytes.is_intact &= !block_any(!lengths.is_intact());
    return {bytes.bytes.data + (bytes.is_intact ? start + sums.before : 0), length};
  }
};

DFCUDA_FN bool decode_delta_lengths(Bytes page, u32 rows, const ValueWriter& writer) {
  DeltaLengthReader strings(page, rows);
  if (strings.lengths.count < writer.last)
    return false;
  for (u32 first = 0; first < writer.last && strings.bytes.is_intact; first += block_size()) {
    const Bytes string = strings.read(first);
    if (strings.bytes.is_intact && writer.wants(first + thread_rank()))
      writer.store_bytes(first + thread_rank(), string.data, string.size);
  }
  return strings.bytes.is_intact;
}

// DELTA_BYTE_ARRAY: each string is a prefix of the one before, and a suffix of its own.
class PrefixedStrings {
public:
  DFCUDA_FN PrefixedStrings(Bytes page, u32 max_count)
      : prefixes(page, max_count), suffixes(page.from(prefixes.rest().at), max_count) {
    is_intact = prefixes.rest().is_intact && suffixes.bytes.is_intact &&
                prefixes.count == suffixes.lengths.count;
  }

  bool is_intact;
  // Of the strings that have been read.
  u64 total_bytes = 0;

  DFCUDA_FN u32 count() const { return prefixes.count; }

  // As for DeltaReader, but it only measures. Strings numbered from `last` on are left out.
  DFCUDA_FN void read(u32 first, u32 last) {
    const u32 rank = thread_rank(), prefix = u32(prefixes.read(first));
    const Bytes suffix = suffixes.read(first);
    const bool exists = first + rank < lesser(last, count());
    const u32 length = exists ? prefix + suffix.size : 0;
    const Scanned<u64> sums = running_sum<u64>(length);
    if (rank == block_size() - 1)
      strings()[0] = first == 0 ? String{} : strings()[rank + 1];
    strings()[rank + 1] = {total_bytes + sums.before, suffix.data, prefix, length};
    total_bytes += sums.total;
    block_barrier();
    const bool is_damaged = !prefixes.is_intact() || (exists && prefix > strings()[rank].length);
    is_intact = !block_any(is_damaged) && suffixes.bytes.is_intact;
  }

  // Puts together this thread's string, from the suffixes that were read with it and the last
  // string from before those, which is in the heap.
  DFCUDA_FN Bytes write(u8* heap) const {
    const String own = strings()[thread_rank() + 1];
    u8* bytes = heap + own.in_heap;
    for (u32 place = thread_rank() + 1, lacking = own.length; lacking > 0; --place) {
      const String other = strings()[place];
      const u32 start = place > 0 ? other.prefix : 0;
      const u8* from = place > 0 ? other.suffix : heap + other.in_heap;
      for (; lacking > start; --lacking)
        bytes[lacking - 1] = from[lacking - 1 - start];
    }
    return {bytes, own.length};
  }

private:
  struct String {
    u64 in_heap;
    const u8* suffix;
    u32 prefix, length;
  };

  // The last of the previous read, then one for each thread.
  static DFCUDA_FN String* strings() { return shared<String[BULK_THREADS + 1]>(); }

  DeltaReader prefixes;
  DeltaLengthReader suffixes;
};

// `heap` has room for the strings up to the last that is wanted.
DFCUDA_FN bool decode_delta_strings(Bytes page, u32 rows, u8* heap, const ValueWriter& writer) {
  PrefixedStrings strings(page, rows);
  if (strings.count() < writer.last)
    return false;
  for (u32 first = 0; first < writer.last && strings.is_intact; first += block_size()) {
    strings.read(first, writer.last);
    const Bytes string = strings.is_intact ? strings.write(heap) : Bytes{};
    if (strings.is_intact && writer.wants(first + thread_rank()))
      writer.store_bytes(first + thread_rank(), string.data, string.size);
  }
  return strings.is_intact;
}

} // namespace dfcuda::parquet
