// The interpreter's values, and how a call finds its arguments.
#pragma once

#include "dfcuda/interpreter/args.cuh"
#include "dfcuda/sql.cuh"

namespace dfcuda::sql {

// An integer is extended to 128 bits, so it reads the same as any type that it fits.
struct Value {
  u64 low, high;
  u32 valid;

  template <class T> DFCUDA_FN Nullable<T> as() const {
    return {from_bits<T>(u128(high) << 64 | low), valid != 0};
  }
};

// Also for what is no SQL value: a pointer, or a list of rows.
template <class T> DFCUDA_FN Value to_value(T x) {
  u128 bits;
  if constexpr (is_integer<T>)
    bits = u128(i128(x));
  else
    bits = to_bits(x);
  return {u64(bits), u64(bits >> 64), true};
}

template <class T> DFCUDA_FN Value to_value(Nullable<T> x) {
  const Value bits = to_value(x.value);
  return {bits.low, bits.high, x.valid};
}

// What one thread's expressions read.
struct Machine {
  const PipelineArgs* args;
  const u8* constants;
  u8* frame;
  u32 row;

  template <class T> DFCUDA_FN const T* constant(u32 position) const {
    return reinterpret_cast<const T*>(constants + position);
  }

  DFCUDA_FN Value load(u32 operand) const {
    const u8* start = operand & IN_FRAME ? frame : constants;
    const Literal& cell = *reinterpret_cast<const Literal*>(start + (operand & ~IN_FRAME));
    return {cell.low, cell.high, u32(cell.valid)};
  }

  DFCUDA_FN void store(u32 operand, Value x) const {
    *reinterpret_cast<Literal*>(frame + (operand - IN_FRAME)) = {x.low, x.high, x.valid};
  }
};

struct Call {
  Machine machine;
  // A copy of the instruction, and where it lies.
  Instruction instruction;
  const Instruction* at;
  Value accumulator;

  DFCUDA_FN u32 number(u32 operand) const {
    const Instruction own = operand < 3 ? instruction : at[operand / 3];
    return operand % 3 == 0 ? own.a : operand % 3 == 1 ? own.b : own.c;
  }

  DFCUDA_FN Nullable<u32> source_row() const { return some(machine.row); }
  DFCUDA_FN const u8* chunk() const { return machine.args->chunk; }
  DFCUDA_FN u32 chunk_row() const { return machine.row; }

  template <class T> DFCUDA_FN Nullable<T> own() const { return accumulator.as<T>(); }
  template <class T> DFCUDA_FN Nullable<T> value(u32 operand) const {
    return machine.load(number(operand)).as<T>();
  }
  template <class T> DFCUDA_FN T plain(u32 operand) const { return value<T>(operand).value; }
  template <class T> DFCUDA_FN const T* constant(u32 operand) const {
    return machine.constant<T>(number(operand));
  }
};

// Calls `body` with a value of the type that has this number.
template <class Body> DFCUDA_FN void with_type(u32 type, Body body) {
#define DFCUDA_TYPE(number, T)                                                                     \
  case number:                                                                                     \
    return body(T{});
  switch (type) { DFCUDA_TYPES }
#undef DFCUDA_TYPE
}

} // namespace dfcuda::sql
