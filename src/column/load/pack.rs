//! Joins a column's pieces into its narrowest encoding.
//!
//! The columns made here have their range and NULLs. A survey adds the other statistics.

use std::ops::RangeInclusive;

use super::SOURCE;
use crate::Result;
use crate::column::args::{ColumnPiece, PIECE_SHARED_BYTES, PieceArgs, PieceExtent};
use crate::column::{Chunk, Encoding, ResidentColumn, Statistics, Type};
use crate::device::{Buffer, Module, Stream};

pub struct UploadedPiece {
    pub chunk: Chunk,
    pub nulls: usize,
    /// Whether it holds the numbers of its strings, as `U32`.
    pub is_numbered: bool,
}

/// Packing consumes them, so their memory is free for the next column.
pub struct Pieces {
    stream: Stream,
    uploaded: Vec<UploadedPiece>,
    described: Vec<ColumnPiece>,
}

impl Pieces {
    /// The pieces belong to `stream`.
    pub fn new(stream: &Stream, uploaded: Vec<UploadedPiece>) -> Self {
        let described = uploaded.iter().scan(0, |next_row, piece| {
            let (first_row, rows) = (*next_row, piece.chunk.rows as u64);
            *next_row += rows;
            let (chunk, is_numbered) = (piece.chunk.memory.address(), piece.is_numbered.into());
            Some(ColumnPiece { chunk, rows, first_row, first_byte: 0, is_numbered })
        });
        Self { stream: stream.clone(), described: described.collect(), uploaded }
    }

    pub fn rows(&self) -> usize {
        self.uploaded.iter().map(|piece| piece.chunk.rows).sum()
    }

    fn nulls(&self) -> usize {
        self.uploaded.iter().map(|piece| piece.nulls).sum()
    }

    /// `ty` is the type that the pieces were uploaded with.
    pub fn pack_numbers(self, ty: Type) -> Result<ResidentColumn> {
        let args = reading(ty);
        let range = match ty {
            Type::F32 | Type::F64 => None,
            // SAFETY: `args` describes the pieces' type.
            _ => Some(range_of(&unsafe { self.measure("measure_numbers", args) }?)),
        };
        // SAFETY: as above, and nothing is renumbered.
        unsafe { self.write_numbers(ty, range, args) }
    }

    /// All pieces are numbered, and `codes` has an entry for each number.
    pub fn pack_codes(self, codes: &[u32]) -> Result<ResidentColumn> {
        let renumbering = Buffer::from_slice(&self.stream, codes)?;
        let args = PieceArgs { renumbering: renumbering.address(), ..reading(Type::U32) };
        // SAFETY: numbered pieces are `U32`, and their numbers index `renumbering`.
        unsafe { self.write_numbers(Type::U32, Some(0..=codes.len() as i128 - 1), args) }
    }

    /// # Safety
    /// `args` says how to read the pieces.
    unsafe fn write_numbers(
        self,
        ty: Type,
        range: Option<RangeInclusive<i128>>,
        args: PieceArgs,
    ) -> Result<ResidentColumn> {
        let narrowed = range.as_ref().and_then(|range| {
            let spread = range.end().abs_diff(*range.start());
            let width = [1, 2, 4, 8].into_iter().find(|width| spread >> (8 * width) == 0)?;
            Some((width, *range.start()))
        });
        let (width, least) = narrowed.unwrap_or((ty.bytes(), 0));
        let (values, nulls) = (Buffer::new(&self.stream, self.rows() * width)?, self.null_bits()?);
        let args = PieceArgs {
            least_low: least as u64,
            least_high: (least >> 64) as u64,
            width: width as u64,
            values: values.address(),
            nulls: nulls.address(),
            ..args
        };
        // SAFETY: the caller's promise, and the outputs have room for every row.
        unsafe { self.launch("pack_numbers", args) }?;
        let encoding = match narrowed {
            Some(_) => Encoding::Offsets { width, offsets: values, nulls },
            None => Encoding::Whole { values, nulls },
        };
        Ok(self.column(ty, encoding, range))
    }

    /// `entries` has the strings of the numbered pieces.
    pub fn pack_strings(mut self, entries: &[Box<[u8]>]) -> Result<ResidentColumn> {
        let entries = distinct_strings(&self.stream, entries)?;
        let args = PieceArgs { entries: entries.reader().1, ..PieceArgs::default() };
        // SAFETY: each piece holds strings or numbers of `entries`, and says which.
        let extents = unsafe { self.measure("measure_strings", args) }?;
        let mut total = 0;
        for (piece, extent) in self.described.iter_mut().zip(extents) {
            piece.first_byte = total;
            total += extent.bytes;
        }

        let width = if u32::try_from(total).is_ok() { 4 } else { 8 };
        let bounds = Buffer::filled(&self.stream, (self.rows() + 1) * width, 0)?;
        let (bytes, nulls) = (Buffer::new(&self.stream, total as usize)?, self.null_bits()?);
        let args = PieceArgs {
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

    /// In whole words, which is how the kernels set them.
    fn null_bits(&self) -> Result<Buffer> {
        let words = if self.nulls() > 0 { self.rows().div_ceil(32) } else { 0 };
        Buffer::filled(&self.stream, words * size_of::<u32>(), 0)
    }

    /// # Safety
    /// `args` says how to read the pieces.
    unsafe fn measure(&self, kernel: &'static str, args: PieceArgs) -> Result<Vec<PieceExtent>> {
        let extents = Buffer::of::<PieceExtent>(&self.stream, self.described.len())?;
        // SAFETY: the caller's promise, and each piece has an extent.
        unsafe { self.launch(kernel, PieceArgs { extents: extents.address(), ..args }) }?;
        extents.read(self.described.len())
    }

    /// # Safety
    /// `args` has all that the kernel needs but the pieces, on this stream.
    unsafe fn launch(&self, kernel: &'static str, args: PieceArgs) -> Result<()> {
        let (stream, count) = (&self.stream, self.described.len());
        let pieces = Buffer::from_slice(stream, &self.described)?;
        let args = PieceArgs { pieces: pieces.address(), count: count as u64, ..args };
        let (kernels, threads) =
            (Module::load(stream.gpu(), SOURCE)?, stream.gpu().properties().block_threads);
        let shared = PIECE_SHARED_BYTES as usize;
        // SAFETY: the caller's promise, and the pieces are freed on this stream.
        unsafe { kernels.launch_with_shared(stream, kernel, count * threads, shared, &args) }
    }
}

fn reading(ty: Type) -> PieceArgs {
    let is_signed = matches!(ty, Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::I128);
    let type_bytes = if ty == Type::Bool { 0 } else { ty.bytes() as u64 };
    PieceArgs { type_bytes, is_signed: is_signed.into(), ..PieceArgs::default() }
}

/// A piece of NULLs has its ends crossed, and so changes neither.
fn range_of(extents: &[PieceExtent]) -> RangeInclusive<i128> {
    let whole = |high: u64, low: u64| i128::from(high) << 64 | i128::from(low);
    let least = extents.iter().map(|piece| whole(piece.least_high, piece.least_low)).min();
    let greatest = extents.iter().map(|piece| whole(piece.greatest_high, piece.greatest_low)).max();
    match least.zip(greatest) {
        Some((least, greatest)) if least <= greatest => least..=greatest,
        _ => 0..=0,
    }
}

/// A dictionary's entries, whose bytes are few enough for 4-byte bounds.
pub fn distinct_strings(stream: &Stream, strings: &[Box<[u8]>]) -> Result<ResidentColumn> {
    let mut bounds = vec![0];
    for string in strings {
        bounds.push(bounds[bounds.len() - 1] + string.len() as u32);
    }
    Ok(ResidentColumn {
        ty: Type::Text,
        rows: strings.len(),
        encoding: Encoding::Text {
            width: size_of::<u32>(),
            bounds: Buffer::from_slice(stream, &bounds)?,
            bytes: Buffer::from_slice(stream, &strings.concat())?,
            nulls: Buffer::new(stream, 0)?,
        },
        statistics: Statistics {
            distinct: strings.len(),
            is_unique: true,
            ..Statistics::default()
        },
    })
}
