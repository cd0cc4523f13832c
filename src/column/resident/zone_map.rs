//! A zone map: the least and greatest value in each block of a column's rows.

use std::ops::{Range, RangeInclusive};

/// A scan tests them all on the host before it starts, and shorter zones would not be worth a launch.
const MAX_ZONES: usize = 256;

pub struct ZoneMap(Vec<Zone>);

#[derive(Clone)]
pub struct Zone {
    pub rows: Range<usize>,
    /// Of those that are not NULL. `None` if all are.
    pub values: Option<RangeInclusive<i128>>,
}

impl ZoneMap {
    /// `blocks` cover a column's rows, in order. `None` if each zone has most of the column's range,
    /// so that few filters could skip one.
    pub fn new(blocks: &[Zone]) -> Option<Self> {
        let spread = |values: RangeInclusive<i128>| values.end().abs_diff(*values.start());
        let whole = spread(union(blocks)?);
        let merged = |blocks: &[Zone]| Zone {
            rows: blocks[0].rows.start..blocks[blocks.len() - 1].rows.end,
            values: union(blocks),
        };
        let zones = Vec::from_iter(blocks.chunks(blocks.len().div_ceil(MAX_ZONES)).map(merged));
        let is_narrow = |zone: &Zone| zone.values.clone().is_none_or(|it| spread(it) <= whole / 2);
        (zones.len() > 1 && zones.iter().any(is_narrow)).then_some(Self(zones))
    }

    pub fn zones(&self) -> &[Zone] {
        &self.0
    }

    /// Bounds on the values in these rows. `None` if they are sure to be all NULL.
    pub fn values_in(&self, rows: &Range<usize>) -> Option<RangeInclusive<i128>> {
        let later = &self.0[self.0.partition_point(|zone| zone.rows.end <= rows.start)..];
        union(&later[..later.partition_point(|zone| zone.rows.start < rows.end)])
    }
}

/// Of the zones' values.
pub fn union(zones: &[Zone]) -> Option<RangeInclusive<i128>> {
    let ranges = zones.iter().filter_map(|zone| zone.values.clone());
    ranges.reduce(|a, b| *a.start().min(b.start())..=*a.end().max(b.end()))
}
