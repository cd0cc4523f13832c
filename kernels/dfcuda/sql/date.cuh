// Parts of a date, given as days since 1970-01-01 in the proleptic Gregorian calendar.
#pragma once

#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

// Arrow gives NULL outside the years -262143 to 262142.
constexpr i32 FIRST_DAY = -96465292;
constexpr i32 LAST_DAY = 95026236;

struct Civil {
  i32 year, month, day;
};

// Years start in March here, which puts the leap day last. Whole 400-year eras are added first,
// so that every division is of a positive number.
DFCUDA_FN Civil civil(i32 days) {
  constexpr u32 ERA_DAYS = 146097, ERAS_ADDED = 700, DAYS_FROM_MARCH_OF_YEAR_0 = 719468;
  const u32 shifted = u32(days) + DAYS_FROM_MARCH_OF_YEAR_0 + ERAS_ADDED * ERA_DAYS;
  const u32 century_quarters = 4 * shifted + 3;
  const u32 year_quarters = century_quarters % ERA_DAYS | 3;
  const u32 year = century_quarters / ERA_DAYS * 100 + year_quarters / 1461;
  const u32 day_of_year = year_quarters % 1461 / 4;
  const u32 month = (5 * day_of_year + 2) / 153;
  const bool next_year = month >= 10;
  return {i32(year + next_year - ERAS_ADDED * 400), i32(next_year ? month - 9 : month + 3),
          i32(day_of_year - (153 * month + 2) / 5 + 1)};
}

DFCUDA_FN Nullable<i32> date_part(Nullable<i32> date, i32 part) {
  return {part, date.valid && FIRST_DAY <= date.value && date.value <= LAST_DAY};
}

template <class> DFCUDA_FN Nullable<i32> year(Nullable<i32> date) {
  return date_part(date, civil(date.value).year);
}
template <class> DFCUDA_FN Nullable<i32> quarter(Nullable<i32> date) {
  return date_part(date, (civil(date.value).month + 2) / 3);
}
template <class> DFCUDA_FN Nullable<i32> month(Nullable<i32> date) {
  return date_part(date, civil(date.value).month);
}
// From 0 on Sunday.
template <class> DFCUDA_FN Nullable<i32> day_of_week(Nullable<i32> date) {
  return date_part(date, (date.value % 7 + 11) % 7);
}
template <class> DFCUDA_FN Nullable<i32> day(Nullable<i32> date) {
  return date_part(date, civil(date.value).day);
}

DFCUDA_FN i64 floor_divide(i64 a, i64 b) { return a / b - (a % b < 0); }

// The day of a timestamp. It is NULL where Arrow gives NULL for the timestamp's parts.
template <class> DFCUDA_FN Nullable<i32> day_of(Nullable<i64> ticks, Nullable<i64> ticks_per_day) {
  const i64 day = floor_divide(ticks.value, ticks_per_day.value);
  return {i32(day), ticks.valid && FIRST_DAY <= day && day <= LAST_DAY};
}

// The hour or minute of a timestamp: its whole units, modulo `units`.
template <class>
DFCUDA_FN Nullable<i32> clock_part(Nullable<i64> ticks, Nullable<i64> ticks_per_unit,
                                   Nullable<i64> units) {
  const i64 passed = floor_divide(ticks.value, ticks_per_unit.value);
  return {i32(passed - floor_divide(passed, units.value) * units.value), ticks.valid};
}

} // namespace dfcuda::sql
