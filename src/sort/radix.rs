//! A stable radix sort of words, each with its row.

use std::mem;

use super::args::{DIGIT_BITS, DIGITS, RADIX_SHARED_BYTES, RADIX_TILE, RadixArgs};
use super::keys::SOURCE;
use crate::device::{Buffer, Grid, Module, Stream};
use crate::error::Result;
use crate::table::Offsets;

pub struct Pairs {
    pub words: Buffer,
    pub rows: Buffer,
    len: usize,
    width: Width,
}

#[derive(Clone, Copy)]
pub enum Width {
    Narrow = 4,
    Wide = 8,
}

impl Width {
    pub fn bits(self) -> u32 {
        self as u32 * u8::BITS
    }
}

impl Pairs {
    pub fn new(stream: &Stream, len: usize, width: Width) -> Result<Self> {
        let words = Buffer::new(stream, len * width as usize)?;
        Ok(Self { words, rows: Buffer::of::<u32>(stream, len)?, len, width })
    }

    /// Passes over only the digits that have some of the `varying` bits.
    pub fn sort(&mut self, stream: &Stream, mut varying: u64) -> Result<()> {
        let (blocks, digits) = (self.len.div_ceil(RADIX_TILE as usize), DIGITS as usize);
        let grid = |shared_bytes| Grid { blocks, block_threads: digits, shared_bytes };
        let (counting, scattering) = (digits * size_of::<u32>(), RADIX_SHARED_BYTES as usize);

        let [count, scatter] = match self.width {
            Width::Narrow => ["count_narrow", "scatter_narrow"],
            Width::Wide => ["count_wide", "scatter_wide"],
        };
        let kernels = Module::load(stream.gpu(), SOURCE)?;
        let mut offsets = Offsets::new(stream, digits * blocks)?;
        let mut sorted = Self::new(stream, self.len, self.width)?;
        while varying != 0 {
            let shift = varying.trailing_zeros();
            varying &= u64::MAX.unbounded_shl(shift + DIGIT_BITS);
            let args = RadixArgs {
                words: self.words.address(),
                rows: self.rows.address(),
                sorted_words: sorted.words.address(),
                sorted_rows: sorted.rows.address(),
                count: self.len as u64,
                shift: shift.into(),
                offsets: offsets.address(),
            };
            // SAFETY: both lists have this many pairs, and the offsets count the words' digits.
            unsafe {
                kernels.launch_grid(stream, count, grid(counting), &args)?;
                offsets.start_accumulating()?;
                kernels.launch_grid(stream, scatter, grid(scattering), &args)?;
            }
            mem::swap(self, &mut sorted);
        }
        Ok(())
    }
}
