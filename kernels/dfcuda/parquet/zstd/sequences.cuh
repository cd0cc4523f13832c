// Decodes a block's sequences with one warp: a lane makes each table, and all read the stream.
//
// Only the chain of states is serial. So the warp follows that for a sequence for each lane, and
// then each lane reads its own sequence's values.
#pragma once

#include "dfcuda/parquet/block.cuh"
#include "dfcuda/parquet/zstd/fse.cuh"

namespace dfcuda::parquet::zstd {

constexpr u32 DAMAGED_BLOCK = ~u32(0);

// Some literals and a match. The ends count from the start of the block.
struct Sequence {
  u64 literals_end : 18, output_end : 18, offset : 28;
};

// Blocks are decoded side by side, so none knows the three offsets that it inherits. Numbers from
// ZSTD_MAX_OFFSET up stand for those: `inherited(which) - k` is that offset, less k.
DFCUDA_CONSTEXPR u32 inherited(u32 which) { return (which + 2) * ZSTD_MAX_OFFSET - 1; }

DFCUDA_FN u32 resolve(u32 offset, RepeatedOffsets before) {
  const u32 which = offset / ZSTD_MAX_OFFSET - 1;
  const u32 known = which == 0 ? before.first : which == 1 ? before.second : before.third;
  return offset < ZSTD_MAX_OFFSET ? offset : known - (inherited(which) - offset);
}

// A block has a table for each, in this order.
enum Field : u32 { LITERAL_LENGTH, OFFSET, MATCH_LENGTH, FIELDS };

// The bits that follow a field's symbol.
DFCUDA_FN u32 value_bits(u32 field, u32 symbol) {
  if (field == LITERAL_LENGTH)
    return symbol < 16 ? 0 : symbol < 25 ? "111122334"[symbol - 16] - '0' : symbol - 19;
  if (field == MATCH_LENGTH)
    return symbol < 32 ? 0 : symbol < 43 ? "11112233445"[symbol - 32] - '0' : symbol - 36;
  return symbol;
}

class SequenceDecoder {
public:
  // After the last sequence comes one with the remaining literals, and no match.
  DFCUDA_FN void decode(ZstdBlock& block, const u8* frame, Sequence* out) {
    const u32 lane = Warp::rank();
    if (block.sequence_count == 0) {
      if (lane == 0)
        block.output_bytes = block.literal_count, block.repeated = unchanged();
      return;
    }
    if (lane < FIELDS)
      has_table[lane] = make_table(block, {frame, block.end}, lane);
    warp_barrier();
    const ByteReader in = Warp::once([&] {
      ByteReader tables{{frame, block.end}, block.modes_at};
      skip_tables(tables, FIELDS, distributions[0]);
      return tables;
    });
    const BitsAtRandom bits(in.bytes.from(in.at));
    const bool is_intact = in.is_intact && has_table[0] && has_table[1] && has_table[2];
    const u32 bytes = is_intact && bits.words ? decode_stream(block, bits, out) : DAMAGED_BLOCK;
    if (lane == 0)
      block.output_bytes = bytes;
  }

private:
  enum Mode : u32 { PREDEFINED, ONE_SYMBOL, DESCRIBED };

  static DFCUDA_FN RepeatedOffsets unchanged() {
    return {inherited(0), inherited(1), inherited(2)};
  }

  static DFCUDA_FN u32 symbols_of(u32 field) {
    return field == LITERAL_LENGTH ? 36 : field == OFFSET ? 32 : MAX_SYMBOLS;
  }
  static DFCUDA_FN u32 max_log(u32 field) { return field == OFFSET ? 8 : 9; }
  static DFCUDA_FN u32 mode_of(u32 modes, u32 field) { return modes >> (6 - 2 * field) & 3; }

  // Reads the modes, which it returns, and the tables of so many fields.
  static DFCUDA_FN u32 skip_tables(ByteReader& in, u32 fields, Distribution& scratch) {
    const u32 modes = in.number(1);
    for (u32 field = 0; field < fields; ++field)
      if (mode_of(modes, field) == DESCRIBED)
        scratch.read(in, symbols_of(field), max_log(field));
      else
        in.skip(mode_of(modes, field) == ONE_SYMBOL);
    return modes;
  }

  DFCUDA_FN State* table(u32 field) {
    return field == LITERAL_LENGTH ? literal_lengths : field == OFFSET ? offsets : match_lengths;
  }

  DFCUDA_FN bool make_table(const ZstdBlock& block, Bytes bytes, u32 field) {
    Distribution& own = distributions[field];
    State* states = table(field);
    ByteReader in{bytes, field == LITERAL_LENGTH ? block.literal_lengths_at
                         : field == OFFSET       ? block.offsets_at
                                                 : block.match_lengths_at};
    const u32 mode = mode_of(skip_tables(in, field, own), field);
    if (mode == ONE_SYMBOL) {
      own.log = 0, states[0] = {0, 0, 0, in.number(1)};
      in.is_intact &= states[0].value < symbols_of(field);
    } else if (mode == DESCRIBED) {
      own.read(in, symbols_of(field), max_log(field));
    } else if (field == LITERAL_LENGTH) {
      own.set("43222222222221112222222223211111----", 6);
    } else if (field == OFFSET) {
      own.set("111111222111111111111111-----", 5);
    } else {
      own.set("1432222221111111111111111111111111111111111111-------", 6);
    }
    if (!in.is_intact)
      return false;
    if (mode != ONE_SYMBOL)
      own.make_table(states);

    // Each symbol's values start where those of the one before end.
    u32* firsts = first_values[field];
    firsts[0] = field == LITERAL_LENGTH ? 0 : field == OFFSET ? 1 : 3;
    for (u32 symbol = 1; symbol < symbols_of(field); ++symbol)
      firsts[symbol] = firsts[symbol - 1] + (1u << value_bits(field, symbol - 1));
    for (u32 at = 0; at < 1u << own.log; ++at) {
      states[at].value_bits = value_bits(field, states[at].value);
      states[at].value = firsts[states[at].value];
    }
    logs[field] = own.log;
    return true;
  }

  // Where a sequence's bits end in the stream, and its state in each table.
  struct Place {
    i32 position;
    u32 literals, offset, match;
  };

  DFCUDA_FN Place next_place(Place place, const BitsAtRandom& bits) const {
    const State literals = literal_lengths[place.literals], offset = offsets[place.offset],
                match = match_lengths[place.match];
    const i32 position = place.position - (offset.value_bits + match.value_bits) -
                         (literals.value_bits + literals.next_bits) -
                         (match.next_bits + offset.next_bits);
    const u32 word = bits.word_at(position);
    const auto next = [&](State state, u32 shift) {
      return state.next + (word >> shift & ((1u << state.next_bits) - 1));
    };
    return {position, next(literals, offset.next_bits + match.next_bits), next(offset, 0),
            next(match, offset.next_bits)};
  }

  // Returns this lane's offset, given the `code` of each of so many lanes. 0, 1 and 2 repeat an
  // offset, 3 is the first less one, and any other is a new one plus 3.
  static DFCUDA_FN u32 choose_offsets(u32 code, u32 lanes, RepeatedOffsets& repeated) {
    u32 own = 1;
    for (u32 lane = 0; lane < lanes; ++lane) {
      const u32 which = Warp::read(code, lane);
      const u32 chosen = which == 0   ? repeated.first
                         : which == 1 ? repeated.second
                         : which == 2 ? repeated.third
                         : which == 3 ? repeated.first - 1
                                      : which - 3;
      repeated = {chosen, which == 0 ? repeated.second : repeated.first,
                  which <= 1 ? repeated.third : repeated.second};
      own = lane == Warp::rank() ? chosen : own;
    }
    return own;
  }

  // Returns the bytes of the block's output.
  DFCUDA_FN u32 decode_stream(ZstdBlock& block, const BitsAtRandom& bits, Sequence* out) const {
    struct Ends {
      u32 literals, output;
    } ends{};
    const auto plus = [](Ends a, Ends b) {
      return Ends{a.literals + b.literals, a.output + b.output};
    };
    Place place{bits.end};
    place.literals = bits.read(place.position, logs[LITERAL_LENGTH]);
    place.offset = bits.read(place.position, logs[OFFSET]);
    place.match = bits.read(place.position, logs[MATCH_LENGTH]);
    RepeatedOffsets repeated = unchanged();
    i32 last_position = 0;
    for (u32 left = block.sequence_count, lanes; left > 0; left -= lanes, out += lanes) {
      lanes = lesser(left, WARP_LANES);
      Place own = place;
      for (u32 lane = 0; lane < lanes; ++lane, place = next_place(place, bits))
        own = lane == Warp::rank() ? place : own;

      const auto value = [&](State of) {
        return of.value + bits.read(own.position, of.value_bits);
      };
      const u32 number = value(offsets[own.offset]), match = value(match_lengths[own.match]);
      const u32 literals = value(literal_lengths[own.literals]);
      // With no literals, the number of a repeated offset means the next.
      const u32 offset = choose_offsets(number - (number <= 3 && literals > 0), lanes, repeated);
      const Ends own_ends = plus(ends, warp_scan(Ends{literals, literals + match}, plus));
      const bool is_used = Warp::rank() < lanes;
      if (Warp::any(is_used && (own_ends.output > ZSTD_BLOCK_BYTES || number >= ZSTD_MAX_OFFSET ||
                                offset == 0)))
        return DAMAGED_BLOCK;
      if (is_used)
        out[Warp::rank()] = {own_ends.literals, own_ends.output, offset};
      ends = Warp::read(own_ends, lanes - 1), last_position = Warp::read(own.position, lanes - 1);
    }
    const u32 bytes = ends.output + block.literal_count - ends.literals;
    if (last_position != bits.begin || ends.literals > block.literal_count ||
        bytes > ZSTD_BLOCK_BYTES)
      return DAMAGED_BLOCK;
    if (Warp::rank() == 0)
      *out = {block.literal_count, bytes, 0}, block.repeated = repeated;
    return bytes;
  }

  State literal_lengths[512], offsets[256], match_lengths[512];
  Distribution distributions[FIELDS];
  u32 first_values[FIELDS][MAX_SYMBOLS], logs[FIELDS];
  bool has_table[FIELDS];
};

} // namespace dfcuda::parquet::zstd
