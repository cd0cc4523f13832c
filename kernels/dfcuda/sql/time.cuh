// Arithmetic on timestamps and durations, which are counts of ticks. All but the first argument of
// each function are constants.
#pragma once

#include "dfcuda/sql/arithmetic.cuh"
#include "dfcuda/sql/date.cuh"

namespace dfcuda::sql {

using Ticks = Nullable<i64>;

constexpr i64 NANOS_PER_SECOND = 1000000000, NANOS_PER_DAY = 86400 * NANOS_PER_SECOND;

// Arrow's calendar has the years -262143 to 262142.
constexpr i64 FIRST_DAY = -96465292, LAST_DAY = 95026236;

DFCUDA_FN bool is_in_calendar(i64 date) { return FIRST_DAY <= date && date <= LAST_DAY; }

// Adds the months, the days, then the ticks, in a zone that is `offset` ticks ahead of UTC. It is
// NULL if any step leaves the calendar, there or in UTC.
DFCUDA_CALLED_FN Ticks moved_by(i64 time, i64 per_day, i64 offset, i64 months, i64 days,
                                i64 ticks) {
  i64 date = floor_quotient(time, per_day);
  if (!is_in_calendar(date))
    return null<i64>();
  const i64 of_day = i64(time - i128(date) * per_day);
  const i64 days_ahead = (of_day + offset >= per_day) - (of_day + offset < 0);
  const auto is_lost = [&] { return !is_in_calendar(date) || !is_in_calendar(date + days_ahead); };
  if (months != 0) {
    date = add_months(i32(date + days_ahead), months) - days_ahead;
    if (is_lost())
      return null<i64>();
  }
  date += days;
  if (days != 0 && is_lost())
    return null<i64>();
  const i128 sum = i128(date) * per_day + of_day + ticks;
  const bool has_date = i128(FIRST_DAY) * per_day <= sum && sum < i128(LAST_DAY + 1) * per_day;
  return {i64(sum), has_date && sum == i64(sum)};
}

template <class, class... Constants>
DFCUDA_FN Ticks add_interval(Status* status, Ticks time, Constants... constants) {
  if (!time.valid)
    return time;
  const Ticks sum = moved_by(time.value, constants.value...);
  return sum.valid ? sum : fail<i64>(status, "add_interval");
}

// The start of the bin of `stride` months that holds a time in nanoseconds, or NULL if it does not
// fit.
template <class> DFCUDA_CALLED_FN Ticks bin_months(Ticks time, Ticks stride, Ticks origin) {
  const auto date_of = [](Ticks nanos) { return i32(floor_quotient(nanos.value, NANOS_PER_DAY)); };
  const auto start_of = [&](i64 bin) {
    return i128(add_months(date_of(origin), bin * stride.value)) * NANOS_PER_DAY +
           floor_remainder(origin.value, NANOS_PER_DAY);
  };
  const i64 months = civil(date_of(time)).months() - civil(date_of(origin)).months();
  const i64 bin = floor_quotient(months, stride.value);
  const i128 start = start_of(bin - (start_of(bin) > time.value));
  return {i64(start), time.valid && start == i64(start)};
}

// DataFusion takes both the seconds and the nanoseconds of the whole duration as 32-bit integers.
// It gives NULL if the first do not fit, and drops the fraction if the second do not.
template <class> DFCUDA_CALLED_FN Nullable<f64> duration_seconds(Ticks duration, Ticks per_second) {
  const i64 seconds = duration.value / per_second.value;
  const i128 nanos = i128(duration.value) * (NANOS_PER_SECOND / per_second.value);
  const f64 fraction = nanos == i32(nanos) ? f64(i32(nanos) % NANOS_PER_SECOND) / 1e9 : 0;
  return {f64(seconds) + fraction, duration.valid && seconds == i32(seconds)};
}

} // namespace dfcuda::sql
