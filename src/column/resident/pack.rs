//! Concatenates a column's chunks into its narrowest encoding.
//!
//! The columns made here have their range and NULLs. The other statistics are added afterwards.

use std::ops::RangeInclusive;

use arrow::buffer::OffsetBuffer;

use super::column::{Encoding, ResidentColumn, Statistics};
use crate::column::args::{CHUNK_SHARED_BYTES, ChunkArgs, ChunkExtent, ColumnChunk};
use crate::column::types::Type;
use crate::column::upload::Chunk;
use crate::device::{Buffer, Module, Stream};
use crate::error::Result;

/// Has the kernels for statistics too, so that loading a table compiles one module.
pub const SOURCE: &str =
    "#include \"dfcuda/column/pack.cuh\"\n#include \"dfcuda/column/statistics.cuh\"\n";

pub struct UploadedChunk {
    pub data: Chunk,
    pub nulls: usize,
    /// Whether it holds dictionary codes for its strings, as `U32`.
    pub has_codes: bool,
}

/// Packing consumes them, so their memory is free for the next column.
pub struct ColumnChunks {
    stream: Stream,
    uploaded: Vec<UploadedChunk>,
    described: Vec<ColumnChunk>,
}

impl ColumnChunks {
    /// The chunks belong to `stream`.
    pub fn new(stream: &Stream, uploaded: Vec<UploadedChunk>) -> Self {
        let described = uploaded.iter().scan(0, |next_row, chunk| {
            let (first_row, rows) = (*next_row, chunk.data.rows as u64);
            *next_row += rows;
            let (data, has_codes) = (chunk.data.memory.address(), chunk.has_codes.into());
            Some(ColumnChunk { data, rows, first_row, first_byte: 0, has_codes })
        });
        Self { stream: stream.clone(), described: described.collect(), uploaded }
    }

    pub fn rows(&self) -> usize {
        self.uploaded.iter().map(|chunk| chunk.data.rows).sum()
    }

    fn nulls(&self) -> usize {
        self.uploaded.iter().map(|chunk| chunk.nulls).sum()
    }

    /// `ty` is the type that the chunks were uploaded with.
    pub fn pack_numbers(self, ty: Type) -> Result<ResidentColumn> {
        let args = args_for(ty);
        let range = match ty {
            Type::F32 | Type::F64 => None,
            // SAFETY: `args` describes the chunks' type.
            _ => Some(range_of(&unsafe { self.measure("measure_numbers", args) }?)),
        };
        // SAFETY: as above, and no codes are replaced.
        unsafe { self.write_numbers(ty, range, args) }
    }

    /// All chunks hold codes, and `codes` has the new code for each of those.
    pub fn pack_codes(self, codes: &[u32]) -> Result<ResidentColumn> {
        let new_codes = Buffer::from_slice(&self.stream, codes)?;
        let args = ChunkArgs { new_codes: new_codes.address(), ..args_for(Type::U32) };
        // SAFETY: the chunks hold `U32` codes, which index `new_codes`.
        unsafe { self.write_numbers(Type::U32, Some(0..=codes.len() as i128 - 1), args) }
    }

    /// # Safety
    /// `args` says how to read the chunks.
    unsafe fn write_numbers(
        self,
        ty: Type,
        range: Option<RangeInclusive<i128>>,
        args: ChunkArgs,
    ) -> Result<ResidentColumn> {
        let narrowed = range.as_ref().and_then(|range| {
            let spread = range.end().abs_diff(*range.start());
            let width = [1, 2, 4, 8].into_iter().find(|width| spread >> (8 * width) == 0)?;
            Some((width, *range.start()))
        });
        let (width, min) = narrowed.unwrap_or((ty.bytes(), 0));
        let (values, nulls) = (Buffer::new(&self.stream, self.rows() * width)?, self.null_bits()?);
        let args = ChunkArgs {
            min_low: min as u64,
            min_high: (min >> 64) as u64,
            width: width as u64,
            values: values.address(),
            nulls: nulls.address(),
            ..args
        };
        // SAFETY: the caller's promise, and the outputs can hold every row.
        unsafe { self.launch("pack_numbers", args) }?;
        let encoding = match narrowed {
            Some(_) => Encoding::FrameOfReference { width, offsets: values, nulls },
            None => Encoding::Uncompressed { values, nulls },
        };
        Ok(self.column(ty, encoding, range))
    }

    /// `entries` is the dictionary of the chunks that hold codes.
    pub fn pack_strings(mut self, entries: &[Box<[u8]>]) -> Result<ResidentColumn> {
        let entries = distinct_strings(&self.stream, entries)?;
        let args = ChunkArgs { entries: entries.reader().1, ..ChunkArgs::default() };
        // SAFETY: each chunk holds strings or codes into `entries`, and says which.
        let extents = unsafe { self.measure("measure_strings", args) }?;
        let mut total = 0;
        for (chunk, extent) in self.described.iter_mut().zip(extents) {
            chunk.first_byte = total;
            total += extent.bytes;
        }

        let width = if u32::try_from(total).is_ok() { 4 } else { 8 };
        let bounds = Buffer::filled(&self.stream, (self.rows() + 1) * width, 0)?;
        let (bytes, nulls) = (Buffer::new(&self.stream, total as usize)?, self.null_bits()?);
        let args = ChunkArgs {
            width: width as u64,
            values: bounds.address(),
            bytes: bytes.address(),
            nulls: nulls.address(),
            ..args
        };
        // SAFETY: as above, and the outputs have the sizes that measuring gave.
        unsafe { self.launch("pack_strings", args) }?;
        Ok(self.column(Type::Text, Encoding::Text { width, bounds, bytes, nulls }, None))
    }

    fn column(
        &self,
        ty: Type,
        encoding: Encoding,
        range: Option<RangeInclusive<i128>>,
    ) -> ResidentColumn {
        let statistics = Statistics { range, nulls: self.nulls(), ..Statistics::default() };
        ResidentColumn { ty, rows: self.rows(), encoding, statistics }
    }

    fn null_bits(&self) -> Result<Buffer> {
        let words = if self.nulls() > 0 { self.rows().div_ceil(32) } else { 0 };
        Buffer::filled(&self.stream, words * size_of::<u32>(), 0)
    }

    /// # Safety
    /// `args` says how to read the chunks.
    unsafe fn measure(&self, kernel: &'static str, args: ChunkArgs) -> Result<Vec<ChunkExtent>> {
        let extents = Buffer::of::<ChunkExtent>(&self.stream, self.described.len())?;
        // SAFETY: the caller's promise, and each chunk has an extent.
        unsafe { self.launch(kernel, ChunkArgs { extents: extents.address(), ..args }) }?;
        extents.read(self.described.len())
    }

    /// # Safety
    /// `args` has all that the kernel needs but the chunks, on this stream.
    unsafe fn launch(&self, kernel: &'static str, args: ChunkArgs) -> Result<()> {
        let (stream, count) = (&self.stream, self.described.len());
        let chunks = Buffer::from_slice(stream, &self.described)?;
        let args = ChunkArgs { chunks: chunks.address(), count: count as u64, ..args };
        let device = stream.gpu().properties();
        let grid = device.grid(count * device.block_threads, CHUNK_SHARED_BYTES as usize);
        // SAFETY: the caller's promise, and the chunks are freed on this stream.
        unsafe { Module::load(stream.gpu(), SOURCE)?.launch_grid(stream, kernel, grid, &args) }
    }
}

fn args_for(ty: Type) -> ChunkArgs {
    let is_signed = matches!(ty, Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::I128);
    let type_bytes = if ty == Type::Bool { 0 } else { ty.bytes() as u64 };
    ChunkArgs { type_bytes, is_signed: is_signed.into(), ..ChunkArgs::default() }
}

/// A chunk of NULLs has its ends crossed, and so changes neither.
fn range_of(extents: &[ChunkExtent]) -> RangeInclusive<i128> {
    let whole = |high: u64, low: u64| i128::from(high) << 64 | i128::from(low);
    let min = extents.iter().map(|chunk| whole(chunk.min_high, chunk.min_low)).min();
    let max = extents.iter().map(|chunk| whole(chunk.max_high, chunk.max_low)).max();
    match min.zip(max) {
        Some((min, max)) if min <= max => min..=max,
        _ => 0..=0,
    }
}

/// A dictionary's entries, whose bytes are few enough for 4-byte bounds.
pub fn distinct_strings(stream: &Stream, strings: &[Box<[u8]>]) -> Result<ResidentColumn> {
    let bounds = OffsetBuffer::<i32>::from_lengths(strings.iter().map(|string| string.len()));
    let encoding = Encoding::Text {
        width: size_of::<u32>(),
        bounds: Buffer::from_slice(stream, &bounds)?,
        bytes: Buffer::from_slice(stream, &strings.concat())?,
        nulls: Buffer::new(stream, 0)?,
    };
    let statistics = Statistics { distinct: strings.len(), is_unique: true, ..Default::default() };
    Ok(ResidentColumn { ty: Type::Text, rows: strings.len(), encoding, statistics })
}
