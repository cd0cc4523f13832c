//! Gives stored strings Arrow's layout on the device, so that the host copies them in bulk.

use std::ops::Range;

use crate::column::args::{PackTextArgs, Text};
use crate::column::move_text::MOVE_TEXT_SOURCE;
use crate::column::size::chunk_bytes;
use crate::column::store::RowStore;
use crate::column::types::Type;
use crate::device::{Buffer, Module, Stream, WARP_LANES};
use crate::error::Result;

/// One column's strings, end to end, and the 32-bit offsets of their bounds.
pub struct PackedText {
    pub offsets: Buffer,
    pub bytes: Buffer,
}

/// Packs each string column, unless the strings are long. Rows may share those, and would each get
/// a copy.
pub fn pack_text(store: &RowStore, rows: &Range<usize>) -> Result<Option<Vec<PackedText>>> {
    assert!(!rows.is_empty() && rows.end <= store.len());
    let (stream, properties) = (&store.stream, store.stream.gpu().properties());
    let blocks = properties.grid(rows.len(), 0).blocks;
    let texts = Vec::from_iter(store.columns.iter().filter(|column| column.ty == Type::Text));
    if texts.is_empty() {
        return Ok(Some(Vec::new()));
    }
    let range_bytes = Buffer::of::<u64>(stream, texts.len() * blocks)?;
    let columns = Vec::from_iter(texts.iter().enumerate().map(|(at, column)| PackTextArgs {
        texts: column.values.address() + (rows.start * size_of::<Text>()) as u64,
        count: rows.len() as u64,
        range_bytes: range_bytes.address() + (at * blocks * size_of::<u64>()) as u64,
        ..Default::default()
    }));
    // SAFETY: the rows are stored, and each column has a count for each block.
    columns.iter().try_for_each(|args| unsafe { launch(stream, "measure_text_ranges", args) })?;
    let measured = range_bytes.read::<usize>(texts.len() * blocks)?;
    if measured.iter().sum::<usize>() > chunk_bytes(rows.len().min(properties.chunk_rows)) {
        return Ok(None);
    }
    let pack = |(args, measured): (PackTextArgs, &[usize])| {
        let offsets = Buffer::of::<u32>(stream, rows.len() + 1)?;
        let bytes = Buffer::new(stream, measured.iter().sum())?;
        let args = PackTextArgs { offsets: offsets.address(), bytes: bytes.address(), ..args };
        // SAFETY: there is room for what was measured, and whoever stored the strings keeps them alive.
        unsafe { launch(stream, "pack_text", &args) }?;
        Ok(PackedText { offsets, bytes })
    };
    columns.into_iter().zip(measured.chunks(blocks)).map(pack).collect::<Result<_>>().map(Some)
}

/// # Safety
/// As for [`Module::launch`].
unsafe fn launch(stream: &Stream, kernel: &str, args: &PackTextArgs) -> Result<()> {
    let grid = stream.gpu().properties().grid(args.count as usize, WARP_LANES * size_of::<u64>());
    // SAFETY: the caller's promise, and a block has a word of shared memory for each warp.
    unsafe { Module::load(stream.gpu(), MOVE_TEXT_SOURCE)?.launch_grid(stream, kernel, grid, args) }
}
