// The proleptic Gregorian calendar. A date is its days since 1970-01-01, and is right for the years
// -280000 to 280000. Any other gives nonsense, but no trap.
#pragma once

#include "dfcuda/sql/value.cuh"

namespace dfcuda::sql {

// Inside, years start in March, which puts the leap day last. Whole 400-year eras are added first,
// so that every division is of a positive number.
constexpr u32 ERA_DAYS = 146097, ERAS_ADDED = 700;
constexpr u32 DAYS_ADDED = 719468 + ERAS_ADDED * ERA_DAYS;

struct Civil {
  i32 year, month, day;

  // Since January of the year 0.
  DFCUDA_FN i32 months() const { return 12 * year + month - 1; }
};

DFCUDA_FN Civil civil(i32 days) {
  const u32 century_quarters = 4 * (u32(days) + DAYS_ADDED) + 3;
  const u32 year_quarters = century_quarters % ERA_DAYS | 3;
  const u32 year = century_quarters / ERA_DAYS * 100 + year_quarters / 1461;
  const u32 day_of_year = year_quarters % 1461 / 4;
  const u32 month = (5 * day_of_year + 2) / 153;
  const bool next_year = month >= 10;
  return {i32(year + next_year - ERAS_ADDED * 400), i32(next_year ? month - 9 : month + 3),
          i32(day_of_year - (153 * month + 2) / 5 + 1)};
}

// The first day of the month that is so many after January of the year 0.
DFCUDA_FN i32 month_start(i32 months) {
  const u32 since_march = u32(months) - 2 + ERAS_ADDED * 400 * 12;
  const u32 year = since_march / 12, leap_days = year / 4 - year / 100 + year / 400;
  return i32(365 * year + leap_days + (153 * (since_march % 12) + 2) / 5 - DAYS_ADDED);
}

// A day that the new month lacks becomes its last. The result stops at the years -270000 and
// 270000.
DFCUDA_CALLED_FN i32 add_months(i32 date, i64 months) {
  constexpr i64 LIMIT = 270000 * 12;
  const Civil from = civil(date);
  const i32 month = i32(greater(-LIMIT, lesser(from.months() + months, LIMIT)));
  return lesser(month_start(month) + from.day - 1, month_start(month + 1) - 1);
}

template <class> DFCUDA_FN Nullable<i32> year(Nullable<i32> date) {
  return {civil(date.value).year, date.valid};
}
template <class> DFCUDA_FN Nullable<i32> quarter(Nullable<i32> date) {
  return {(civil(date.value).month + 2) / 3, date.valid};
}
template <class> DFCUDA_FN Nullable<i32> month(Nullable<i32> date) {
  return {civil(date.value).month, date.valid};
}
template <class> DFCUDA_FN Nullable<i32> day(Nullable<i32> date) {
  return {civil(date.value).day, date.valid};
}
// From 0 on Sunday.
template <class> DFCUDA_FN Nullable<i32> day_of_week(Nullable<i32> date) {
  return {(date.value % 7 + 11) % 7, date.valid};
}
template <class> DFCUDA_CALLED_FN Nullable<i32> day_of_year(Nullable<i32> date) {
  return {i32(i64(date.value) - month_start(12 * civil(date.value).year) + 1), date.valid};
}

// The first day of the date's month, quarter or year, which has so many months.
template <class>
DFCUDA_CALLED_FN Nullable<i32> period_start(Nullable<i32> date, Nullable<i32> months) {
  const Civil from = civil(date.value);
  return {month_start(from.months() - (from.month - 1) % months.value), date.valid};
}

} // namespace dfcuda::sql
