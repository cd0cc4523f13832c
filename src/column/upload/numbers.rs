//! Frame-of-reference encoding: writes numbers as the narrowest signed offsets from a base.
//!
//! Host memory bandwidth bounds an upload, so the values are read once: a sample suggests a base
//! and a width, and writing checks the guess. An outlier costs another pass, one width up.

use arrow::array::ArrayData;
use arrow::datatypes::ArrowNativeType;
use bytemuck::Pod;

use super::read_ahead::{read_ahead, span_len};
use crate::column::args::Encoded;
use crate::device::Staging;
use crate::error::Result;

/// Taken from each end of each array.
const SAMPLE_VALUES: usize = 8;

/// The signed integer as wide as a column's values. Floats and unsigned numbers pass as their bits.
pub trait Word: ArrowNativeType + Pod + Into<i128> {
    #[inline(always)]
    fn low(self) -> i64 {
        self.into() as i64
    }

    /// Not zero if `low` drops something.
    #[inline(always)]
    fn dropped(self) -> i64 {
        (self.into() >> 64) as i64 ^ (self.low() >> 63)
    }
}

impl<T: ArrowNativeType + Pod + Into<i128>> Word for T {}

pub fn encode<W: Word>(arrays: &[ArrayData], staging: &mut Staging) -> Result<Encoded> {
    let slices: Vec<&[W]> = arrays.iter().map(|array| &array.buffer(0)[..array.len()]).collect();
    let (base, reach) = sample(&slices);
    let attempts = [narrow::<W, i8>, narrow::<W, i16>, narrow::<W, i32>, narrow::<W, i64>];
    for (attempt, width) in attempts.into_iter().zip([1, 2, 4, 8]) {
        if width < size_of::<W>()
            && reach >> (8 * width - 1) == 0
            && let Some(position) = attempt(&slices, base, staging)?
        {
            let (values, width) = (position as u64, width as u64);
            return Ok(Encoded { values, width, base, ..Encoded::default() });
        }
    }
    let values = staging.reserve::<W>(0)? as u64;
    for slice in slices {
        staging.extend(size_of_val(slice))?.copy_from_slice(bytemuck::cast_slice(slice));
    }
    Ok(Encoded { values, width: size_of::<W>() as u64, ..Encoded::default() })
}

/// The middle of the sampled values, and how far they reach from it.
fn sample<W: Word>(slices: &[&[W]]) -> (i64, u64) {
    let ends = slices.iter().flat_map(|slice| {
        slice.iter().take(SAMPLE_VALUES).chain(slice.iter().rev().take(SAMPLE_VALUES))
    });
    let (min, max) = ends.fold((i64::MAX, i64::MIN), |(min, max), value| {
        (min.min(value.low()), max.max(value.low()))
    });
    (min.midpoint(max), max.abs_diff(min) / 2)
}

/// The position of the offsets, or `None`, with nothing written, if one does not fit `N`.
fn narrow<W: Word, N: Word>(
    slices: &[&[W]],
    base: i64,
    staging: &mut Staging,
) -> Result<Option<usize>> {
    let rows = slices.iter().map(|slice| slice.len()).sum();
    let start = staging.reserve::<N>(rows)?;
    let mut offsets = staging.slice::<N>(start, rows);
    for slice in slices {
        let (written, rest) = offsets.split_at_mut(slice.len());
        if !write_offsets(slice, base, written) {
            staging.truncate(start);
            return Ok(None);
        }
        offsets = rest;
    }
    Ok(Some(start))
}

fn write_offsets<W: Word, N: Word>(values: &[W], base: i64, offsets: &mut [N]) -> bool {
    let half_range = 1i64 << (8 * size_of::<N>() - 1);
    let (mut biased, mut dropped) = (0, 0);
    for (values, offsets) in read_ahead(values).zip(offsets.chunks_mut(span_len::<W>())) {
        // No branch in here, so that it vectorises.
        for (value, written) in values.iter().zip(offsets) {
            let offset = value.low().wrapping_sub(base);
            *written = N::usize_as(offset as usize);
            biased |= offset.wrapping_add(half_range) as u64;
            dropped |= value.dropped();
        }
    }
    biased >> 1 < half_range as u64 && dropped == 0
}
