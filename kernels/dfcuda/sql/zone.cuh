// Named time zones. Instants and local times are seconds since 1970.
#pragma once

#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

// Past the calendar, so that the check which follows fails.
constexpr i64 NO_INSTANT = i64(1) << 62;

// A word for each period of one offset, in order: its first instant, then the offset in 20 bits.
struct Zone {
  static constexpr u32 OFFSET_BITS = 20;
  Text table;

  DFCUDA_FN i32 periods() const { return i32(table.length / sizeof(i64)); }
  DFCUDA_FN i64 start(i32 period) const { return i64(word(period)) >> OFFSET_BITS; }
  DFCUDA_FN i64 offset(i32 period) const {
    return i64(word(period) << (64 - OFFSET_BITS)) >> (64 - OFFSET_BITS);
  }

  DFCUDA_CALLED_FN i32 period_of(i64 instant) const {
    i32 first = 0;
    for (i32 end = periods(); end - first > 1;) {
      const i32 middle = (first + end) / 2;
      (start(middle) <= instant ? first : end) = middle;
    }
    return first;
  }

  DFCUDA_FN i64 offset_at(i64 instant) const { return offset(period_of(instant)); }

private:
  // A literal is not aligned.
  DFCUDA_FN u64 word(i32 period) const {
    u64 bits = 0;
    for (u32 byte = 0; byte < sizeof(i64); ++byte)
      bits |= u64(table.bytes[period * sizeof(i64) + byte]) << 8 * byte;
    return bits;
  }
};

// The instants at which the clock shows a time. They differ if it is set back, and are NO_INSTANT
// if it skips the time.
struct Instants {
  i64 first = NO_INSTANT, last = NO_INSTANT;

  DFCUDA_FN i64 only() const { return first == last ? first : NO_INSTANT; }
};

DFCUDA_CALLED_FN Instants instants_of(Zone zone, i64 local) {
  constexpr i64 MAX_OFFSET = 86400;
  Instants found;
  for (i32 period = zone.period_of(local - MAX_OFFSET);
       period < zone.periods() && zone.start(period) <= local + MAX_OFFSET; ++period) {
    const i64 instant = local - zone.offset(period);
    const bool has_ended = period + 1 < zone.periods() && zone.start(period + 1) <= instant;
    if (zone.start(period) <= instant && !has_ended)
      found = {lesser(found.first, instant), instant};
  }
  return found;
}

template <class> DFCUDA_FN Nullable<i64> to_local(Nullable<i64> instant, Nullable<Text> table) {
  return instant.valid ? some(instant.value + Zone{table.value}.offset_at(instant.value)) : instant;
}

template <class> DFCUDA_FN Nullable<i64> to_utc(Nullable<i64> local, Nullable<Text> table) {
  return local.valid ? some(instants_of({table.value}, local.value).only()) : local;
}

// As in DataFusion, a skipped time has the offset of three hours before, and a repeated one is the
// first only if that has the offset of `instant`.
template <class>
DFCUDA_CALLED_FN Nullable<i64> start_to_utc(Nullable<i64> local, Nullable<Text> table,
                                            Nullable<i64> instant) {
  constexpr i64 BEFORE_GAP = 3 * 3600;
  if (!local.valid)
    return local;
  const Zone zone{table.value};
  const Instants found = instants_of(zone, local.value);
  if (found.first == NO_INSTANT)
    return some(instants_of(zone, local.value - BEFORE_GAP).only() + BEFORE_GAP);
  const bool is_first =
      found.first == found.last || local.value - found.first == zone.offset_at(instant.value);
  return some(is_first ? found.first : found.last);
}

} // namespace dfcuda::sql
