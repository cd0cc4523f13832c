// Finite state entropy: one thread reads a distribution of symbols, and makes its table of states.
#pragma once

#include "dfcuda/parquet/zstd/bits.cuh"

namespace dfcuda::parquet::zstd {

constexpr u32 MAX_SYMBOLS = 53;

struct alignas(8) State {
  // The next state is this, plus a number of so many bits.
  u16 next;
  u8 next_bits;
  // The value is this, plus a number of so many bits. In a new table it is the symbol.
  u8 value_bits;
  u32 value;
};

struct Distribution {
  // Of 2^log states, for each symbol. With -1 it has one, and is rarer than that.
  i16 counts[MAX_SYMBOLS];
  u32 symbols, log;

  DFCUDA_FN void read(ByteReader& in, u32 max_symbols, u32 max_log) {
    u32 bit = 0;
    const auto peek = [&](u32 width) {
      const u32 at = in.at + bit / 8;
      return at < in.bytes.size ? u32(in.bytes.head(at) >> bit % 8) & ((1u << width) - 1) : 0;
    };
    const u32 claimed_log = peek(4) + 5;
    log = lesser(claimed_log, max_log), symbols = 0, bit = 4;
    u32 states_left = 1u << log;
    while (states_left > 0 && symbols < max_symbols) {
      // Small numbers take a bit less.
      const u32 width = highest_bit(states_left + 1) + 1, half = 1u << (width - 1);
      const u32 small = 2 * half - 2 - states_left, bits = peek(width);
      const bool is_small = bits % half < small;
      const u32 number = is_small ? bits % half : bits < half ? bits : bits - small;
      bit += width - is_small;
      counts[symbols++] = i16(number) - 1, states_left -= number == 0 ? 1 : number - 1;
      for (u32 zeros = number == 1 ? 3 : 0; zeros == 3 && symbols < max_symbols; bit += 2) {
        zeros = peek(2);
        for (u32 i = 0; i < zeros && symbols < max_symbols; ++i)
          counts[symbols++] = 0;
      }
    }
    in.skip((bit + 7) / 8);
    in.is_intact &= claimed_log == log && states_left == 0;
  }

  // Each is a digit, or a minus sign for -1.
  DFCUDA_FN void set(const char* digits, u32 digits_log) {
    for (symbols = 0, log = digits_log; digits[symbols]; ++symbols)
      counts[symbols] = digits[symbols] == '-' ? -1 : digits[symbols] - '0';
  }

  // The counts add up, and are spent.
  DFCUDA_FN void make_table(State* states) {
    const u32 size = 1u << log, step = size / 2 + size / 8 + 3;
    u32 common = size;
    for (u32 symbol = 0; symbol < symbols; ++symbol)
      if (counts[symbol] < 0)
        states[--common].value = symbol;
    for (u32 symbol = 0, at = 0; symbol < symbols; ++symbol) {
      for (i32 i = 0; i < counts[symbol]; ++i) {
        states[at].value = symbol;
        do
          at = (at + step) & (size - 1);
        while (at >= common);
      }
      counts[symbol] = counts[symbol] < 0 ? 1 : counts[symbol];
    }
    for (u32 at = 0; at < size; ++at) {
      const u32 symbol = states[at].value, rank = counts[symbol]++;
      const u32 bits = log - highest_bit(rank);
      states[at] = {u16((rank << bits) - size), u8(bits), 0, symbol};
    }
  }
};

} // namespace dfcuda::parquet::zstd
