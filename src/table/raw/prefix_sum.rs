//! Turns a count for each row into the offset where each row's items start.

use crate::device::{Buffer, Module, Stream};
use crate::error::Result;
use crate::table::args::{SCAN_BYTES, ScanArgs};

/// A 64-bit number for each row, and one more for the total.
pub struct Offsets {
    stream: Stream,
    numbers: Buffer,
    block_totals: Buffer,
}

impl Offsets {
    pub const SOURCE: &str = "#include \"dfcuda/bulk/prefix_sum.cuh\"\n";

    /// Summing needs nothing more that could be lacking.
    pub fn new(stream: &Stream, rows: usize) -> Result<Self> {
        Module::load(stream.gpu(), Self::SOURCE)?;
        Ok(Self {
            stream: stream.clone(),
            numbers: Buffer::filled(stream, (rows + 1) * size_of::<u64>(), 0)?,
            block_totals: Buffer::of::<u64>(stream, stream.gpu().properties().max_blocks)?,
        })
    }

    pub fn address(&self) -> u64 {
        self.numbers.address()
    }

    /// Replaces each number by the sum of those before it, and returns the sum of all.
    pub fn accumulate(&mut self) -> Result<u64> {
        self.start_accumulating()?;
        self.numbers.read_last()
    }

    /// The same, with no wait for the sum.
    pub fn start_accumulating(&mut self) -> Result<()> {
        let count = self.numbers.len() / size_of::<u64>();
        let block_totals = self.block_totals.address();
        let args = ScanArgs { numbers: self.address(), count: count as u64, block_totals };
        let kernels = Module::load(self.stream.gpu(), Self::SOURCE)?;
        let grid = self.stream.gpu().properties().grid(count, SCAN_BYTES as usize);
        for kernel in ["total_spans", "scan_spans"] {
            // SAFETY: there is a total for each block that a launch can have.
            unsafe { kernels.launch_grid(&self.stream, kernel, grid, &args) }?;
        }
        Ok(())
    }
}
