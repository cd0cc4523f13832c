//! Estimates the number of distinct keys, by HyperLogLog.

use super::table::RawTable;
use crate::device::{Buffer, Grid, Module};
use crate::error::Result;
use crate::table::args::{Pairs, SKETCH_BITS, SketchArgs};

const REGISTERS: usize = 1 << SKETCH_BITS;
/// Two or three standard errors. A worse estimate costs time or memory, and nothing else.
pub const SKETCH_ERROR: f64 = 0.05;

/// # Safety
/// The sources hold keys and values of the table's types, on its stream.
pub unsafe fn estimate_distinct(table: &RawTable, sources: &[Pairs]) -> Result<f64> {
    let stream = table.stream();
    let kernels = Module::load(stream.gpu(), &table.layout.partition_source())?;
    let bytes = REGISTERS * size_of::<u32>();
    let registers = Buffer::filled(stream, bytes, 0)?;
    let device = stream.gpu().properties();
    let grid =
        Grid { blocks: device.max_blocks, block_threads: device.bulk_threads, shared_bytes: bytes };
    for &source in sources.iter().filter(|source| source.count > 0) {
        let args = SketchArgs { pairs: source.numbered_from(0), registers: registers.address() };
        // SAFETY: the caller's promise, and a block's shared memory holds a copy of the registers.
        unsafe { kernels.launch_grid(stream, "sketch", grid, &args) }?;
    }

    Ok(distinct_from_ranks(&registers.read(REGISTERS)?))
}

/// The estimate that a HyperLogLog sketch's registers give.
pub fn distinct_from_ranks(ranks: &[u32]) -> f64 {
    let count = ranks.len() as f64;
    // While many registers are untouched, linear counting is more accurate, and has no bias.
    let untouched = ranks.iter().filter(|&&rank| rank == 0).count() as f64;
    if untouched > count / 32.0 {
        return count * (count / untouched).ln();
    }
    let sum: f64 = ranks.iter().map(|&rank| (-f64::from(rank)).exp2()).sum();
    count * count / (2.0 * std::f64::consts::LN_2 * sum)
}
