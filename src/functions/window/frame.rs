//! The bounds of `ROWS`, `GROUPS` and `RANGE` frames.

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};

use super::positions::{RunsBy, plus, position, search, shifted, shifted_within};
use crate::column::Type;
use crate::functions::refusal::{Supported, refuse};
use crate::functions::types::Typed;
use crate::ir::{Expr, Frame, Interval};

/// What an `OVER` clause says of the rows' order.
pub struct Over {
    pub partitions: RunsBy,
    pub peers: RunsBy,
    /// The first key of its `ORDER BY`.
    pub key: Option<(Typed, SortOptions)>,
}

impl Over {
    pub fn frame(&self, frame: &WindowFrame) -> Supported<Frame> {
        let bound = |bound, is_end| self.bound(frame.units, bound, is_end);
        Ok(Frame { begin: bound(&frame.start_bound, false)?, end: bound(&frame.end_bound, true)? })
    }

    fn bound(
        &self,
        units: WindowFrameUnits,
        bound: &WindowFrameBound,
        is_end: bool,
    ) -> Supported<Expr> {
        use WindowFrameBound::{CurrentRow, Following, Preceding};
        let partition = self.partitions.own();
        let (sign, distance) = match (bound, is_end) {
            (Preceding(it), false) if it.is_null() => return Ok(partition.begin),
            (Following(it), true) if it.is_null() => return Ok(partition.end),
            (CurrentRow, _) if units == WindowFrameUnits::Rows => {
                return Ok(shifted(position(), is_end.into()));
            }
            (CurrentRow, _) => return Ok(self.peers_bound(is_end)),
            (Preceding(distance), _) => (-1, distance),
            (Following(distance), _) => (1, distance),
        };
        let offset = |count: u64| sign * i128::from(count) + i128::from(is_end);
        Ok(match (units, distance, &self.key) {
            (WindowFrameUnits::Rows, &ScalarValue::UInt64(Some(rows)), _) => {
                shifted_within(position(), offset(rows), partition)
            }
            (WindowFrameUnits::Groups, &ScalarValue::UInt64(Some(groups)), _) => {
                let last = self.peers.at(shifted(partition.end, -1));
                let all = Frame { begin: self.peers.at(partition.begin), end: shifted(last, 1) };
                self.peers.start_of(shifted_within(self.peers.at(position()), offset(groups), all))
            }
            (WindowFrameUnits::Range, _, Some((key, options)))
                if let Some(distance @ 0..) = ticks(distance, &key.data_type) =>
            {
                let found = self.range_bound(&key.expr, *options, sign, distance, is_end);
                found.if_else(key.expr.is_not_null(), self.peers_bound(is_end))
            }
            _ => refuse!("a frame of {units} {bound} has no GPU implementation for this key"),
        })
    }

    fn peers_bound(&self, is_end: bool) -> Expr {
        let Frame { begin, end } = self.peers.own();
        if is_end { end } else { begin }
    }

    /// For a row whose key is not NULL. `sign` is -1 for a bound that precedes it.
    fn range_bound(
        &self,
        key: &Expr,
        options: SortOptions,
        sign: i128,
        distance: i128,
        is_end: bool,
    ) -> Expr {
        let wide = |value: Expr| value.converted(Type::I128);
        let offset = if options.descending { -sign } else { sign } * distance;
        let target = plus(wide(key.clone()), Expr::number(Type::I128, offset));
        let partition = self.partitions.own();
        let found = search(partition.clone(), key.clone(), |other| {
            let before =
                |a: Expr, b: Expr| if options.descending { b.less_than(a) } else { a.less_than(b) };
            let is_reached = match is_end {
                true => before(target.clone(), wide(other.clone())),
                false => before(wide(other.clone()), target.clone()).not(),
            };
            is_reached.if_else(other.is_not_null(), Expr::boolean(!options.nulls_first))
        });
        // Where the target overflows, DataFusion's frame runs on over the NULLs.
        let all = Interval::of_type(key.ty).expect("it is an integer");
        let overflows = match offset {
            ..0 => target.less_than(Expr::number(Type::I128, all.min)),
            _ => Expr::number(Type::I128, all.max).less_than(target),
        };
        match (sign, is_end) {
            (1, _) => partition.end.if_else(overflows, found),
            (_, false) => partition.begin.if_else(overflows, found),
            (_, true) => found,
        }
    }
}

/// A distance in the units that the key is stored in, if it is the same for all keys.
fn ticks(distance: &ScalarValue, key: &DataType) -> Option<i128> {
    const NANOSECONDS_PER_DAY: i128 = 86_400_000_000_000;
    let nanoseconds_per_tick = match key {
        _ if key.is_signed_integer() && distance.data_type() == *key => {
            return i64::try_from(distance.cast_to(&DataType::Int64).ok()?).ok().map(i128::from);
        }
        DataType::Date32 => NANOSECONDS_PER_DAY,
        DataType::Timestamp(TimeUnit::Second, None) => 1_000_000_000,
        DataType::Timestamp(TimeUnit::Millisecond, None) => 1_000_000,
        DataType::Timestamp(TimeUnit::Microsecond, None) => 1_000,
        DataType::Timestamp(TimeUnit::Nanosecond, None) => 1,
        _ => return None,
    };
    let ScalarValue::IntervalMonthDayNano(Some(interval)) = distance else { return None };
    let nanoseconds =
        i128::from(interval.days) * NANOSECONDS_PER_DAY + i128::from(interval.nanoseconds);
    (interval.months == 0 && nanoseconds % nanoseconds_per_tick == 0)
        .then_some(nanoseconds / nanoseconds_per_tick)
}
