// Evaluates expressions an instruction at a time on several rows for each lane, so that they share
// the cost of decoding it, and their loads are in flight together. Values have 64 bits.
#pragma once

#include "dfcuda/interpreter/states.cuh"

namespace dfcuda::sql {

constexpr u32 TILE_ROWS = 4;
// A set of a tile's rows has a bit for each.
constexpr u32 WHOLE_TILE = (1u << TILE_ROWS) - 1;
static_assert(TILE_ROWS * MAX_TILE_NESTING <= 32, "the stack of sets is one word");

// The low word of each row's Value. It has no padding, which would take registers.
struct Tile {
  u64 words[TILE_ROWS];
  u64 valid;

  DFCUDA_FN bool is_valid(u32 slot) const { return u32(valid) & 1u << slot; }

  DFCUDA_FN Value get(u32 slot, bool is_signed) const {
    return {words[slot], is_signed ? u64(i64(words[slot]) >> 63) : 0, is_valid(slot)};
  }

  DFCUDA_FN void set(u32 slot, Value x) {
    words[slot] = x.low;
    valid = (u32(valid) & ~(1u << slot)) | (x.valid ? 1u << slot : 0);
  }

  DFCUDA_FN u32 rows_that_are(bool truth) const {
    u32 rows = 0;
    DFCUDA_UNROLL
    for (u32 slot = 0; slot < TILE_ROWS; ++slot)
      rows |= u32(u32(words[slot]) == truth) << slot;
    return rows & u32(valid);
  }
};

struct alignas(16) TileRows {
  u32 numbers[TILE_ROWS];
};

// All that few instructions need is here, since registers are scarce.
struct TileFrame {
  TileRows rows;
  const PipelineArgs* args;
  Tile cells[TILE_CELLS];
  Place places[TILE_ROWS];
};

template <class ValueAt> DFCUDA_FN Tile make_tile(ValueAt value_at) {
  Tile tile{};
  DFCUDA_UNROLL
  for (u32 slot = 0; slot < TILE_ROWS; ++slot)
    tile.set(slot, to_value(value_at(slot)));
  return tile;
}

template <class T> struct TileOf {
  Tile tile;
};

// One row's share of an argument.
template <class T> DFCUDA_FN const T& at_slot(const T& same_for_all, u32) { return same_for_all; }
DFCUDA_FN u32 at_slot(const TileRows& rows, u32 slot) { return rows.numbers[slot]; }
template <class T> DFCUDA_FN Nullable<T> at_slot(const TileOf<T>& values, u32 slot) {
  return values.tile.get(slot, false).template as<T>();
}

template <class Function, class... Argument>
DFCUDA_FN Tile call_for_each_row(Function function, Argument... arguments) {
  return make_tile([&](u32 slot) { return function(at_slot(arguments, slot)...); });
}

struct TileMachine {
  const u8* constants;
  TileFrame* frame;

  template <class T> DFCUDA_FN const T* constant(u32 position) const {
    return reinterpret_cast<const T*>(constants + position);
  }

  DFCUDA_FN Tile& cell(u32 operand) const { return frame->cells[operand - IN_FRAME]; }

  DFCUDA_FN Tile load(u32 operand) const {
    if (operand & IN_FRAME)
      return cell(operand);
    const Nullable<u64> x = literal<u64>(*constant<Literal>(operand));
    Tile tile = make_tile([&](u32) { return x.value; });
    tile.valid = x.valid ? WHOLE_TILE : 0;
    return tile;
  }
};

// As Call. A row that is not active has NULL for its number and its accumulator, from which a
// function takes any address that it reads or writes.
struct TileCall {
  const TileMachine& machine;
  Instruction instruction;
  Tile accumulator;
  u32 active;

  DFCUDA_FN u32 number(u32 operand) const {
    return operand == 0 ? instruction.a : operand == 1 ? instruction.b : instruction.c;
  }

  DFCUDA_FN TileOf<u32> source_row() const {
    const TileRows rows = machine.frame->rows;
    return only_active<u32>(make_tile([&](u32 slot) { return rows.numbers[slot]; }));
  }

  DFCUDA_FN const u8* chunk() const { return machine.frame->args->chunk; }
  DFCUDA_FN TileRows chunk_row() const {
    TileRows rows = machine.frame->rows;
    DFCUDA_UNROLL
    for (u32 slot = 0; slot < TILE_ROWS; ++slot)
      rows.numbers[slot] = active >> slot & 1 ? rows.numbers[slot] : 0;
    return rows;
  }

  template <class T> DFCUDA_FN TileOf<T> own() const { return only_active<T>(accumulator); }
  template <class T> DFCUDA_FN TileOf<T> value(u32 operand) const {
    return {machine.load(number(operand))};
  }
  template <class T> DFCUDA_FN T plain(u32 operand) const {
    return literal<T>(*constant<Literal>(operand)).value;
  }
  template <class T> DFCUDA_FN const T* constant(u32 operand) const {
    return machine.constant<T>(number(operand));
  }

private:
  template <class T> DFCUDA_FN TileOf<T> only_active(Tile tile) const {
    tile.valid &= active;
    return {tile};
  }
};

// Runs OP_STORE_COLUMN or OP_ACCUMULATE.
DFCUDA_CALLED_FN void give_to_sink(const TileFrame& frame, Instruction instruction, Tile x,
                                   u32 active) {
  const auto for_each_row = [&](auto give) {
    DFCUDA_NO_UNROLL
    for (u32 slot = 0; slot < TILE_ROWS; ++slot)
      if (active >> slot & 1)
        give(frame.places[slot], x.get(slot, instruction.a));
  };
  if (instruction.operation == OP_ACCUMULATE)
    return with_accumulator({instruction.b, instruction.c}, [&](auto each) {
      for_each_row([&](Place place, Value value) { accumulate(each, place, value); });
    });
  const Target column = frame.args->sink.columns[instruction.b];
  with_type(instruction.c, [&](auto type) {
    for_each_row(
        [&](Place place, Value value) { store(column, place.entry, value.as<decltype(type)>()); });
  });
}

// Runs the instructions from this position to an OP_NOTHING. Returns the rows that pass the
// filters.
DFCUDA_CALLED_FN u32 evaluate_tile(TileMachine machine, u32 position, u32 active) {
  Tile x{};
  u32 outer_sets = 0;
  const auto push = [&](u32 rows) { outer_sets = outer_sets << TILE_ROWS | active, active = rows; };
  const auto pop = [&] { active = outer_sets & WHOLE_TILE, outer_sets >>= TILE_ROWS; };
  for (;; position += sizeof(Instruction)) {
    const TileCall call{machine, *machine.constant<Instruction>(position), x, active};
    const u32 a = call.instruction.a, b = call.instruction.b;
    switch (call.instruction.operation) {
    default:
      return active;
    case OP_LOAD:
      x = machine.load(a);
      break;
    case OP_STORE:
      machine.cell(a) = x;
      break;
    case OP_SOURCE_ROW:
      x = call.source_row().tile;
      break;
    case OP_ROW_NUMBER:
      x = make_tile([&](u32 slot) {
        return machine.frame->args->rows_before + machine.frame->rows.numbers[slot];
      });
      break;
    case OP_FILTER:
      if ((active &= x.rows_that_are(true)) == 0)
        return 0;
      break;
    case OP_STORE_COLUMN:
    case OP_ACCUMULATE:
      give_to_sink(*machine.frame, call.instruction, x, active);
      break;
    case OP_ENTER:
      push(active);
      break;
    case OP_UNLESS:
      push(active & ~x.rows_that_are(b));
      break;
    case OP_WHEN: {
      const u32 taken = active & x.rows_that_are(true);
      active -= taken;
      push(taken);
      break;
    }
    case OP_LEAVE:
      pop();
      break;
    case OP_MERGE: {
      const Tile earlier = machine.cell(a);
      DFCUDA_UNROLL
      for (u32 slot = 0; slot < TILE_ROWS; ++slot)
        x.words[slot] = active >> slot & 1 ? x.words[slot] : earlier.words[slot];
      x.valid = (x.valid & active) | (earlier.valid & ~active);
      machine.cell(a) = x;
      pop();
      break;
    }
#define DFCUDA_CALL(number, ...)                                                                   \
  case number:                                                                                     \
    x = __VA_ARGS__;                                                                               \
    break;
      DFCUDA_TILE_CALLS
#undef DFCUDA_CALL
    }
  }
}

} // namespace dfcuda::sql
