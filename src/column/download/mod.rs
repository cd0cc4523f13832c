//! From stored rows on the device to Arrow batches.

mod host_rows;
mod pack_text;
mod strings;
mod views;

use std::ops::Range;

use arrow::buffer::{Buffer, MutableBuffer};

pub use self::host_rows::HostRows;
use self::host_rows::{HostColumn, Layout};
use self::pack_text::{PackedText, pack_text};
use crate::column::move_text::ANY_ADDRESS;
use crate::column::store::RowStore;
use crate::column::types::Type;
use crate::device::{self, MAX_POOLED_BYTES, Staging, Stream};
use crate::error::Result;

/// To copy this much once more takes less time than a wait for each column.
const MAX_STAGED_BYTES: usize = 256 << 10;

/// The store's strings in these rows must not be read afterwards.
pub fn download(store: &mut RowStore, rows: Range<usize>) -> Result<HostRows> {
    let stream = store.stream.clone();
    copy_rows(store, rows, |parts| {
        if padded_bytes(parts) > MAX_STAGED_BYTES {
            return read_pageable(parts);
        }
        Ok(read_pinned(&stream, parts)?
            .iter()
            .map(|it| Buffer::from_slice_ref(it.as_slice()))
            .collect())
    })
}

/// As [`download`] and several times faster, for many rows that will soon be dropped.
pub fn download_pinned(store: &mut RowStore, rows: Range<usize>) -> Result<HostRows> {
    let stream = store.stream.clone();
    copy_rows(store, rows, |parts| read_pooled(&stream, parts))
}

/// As [`download_pinned`], and quicker to make batches of, but they cannot be sorted. `None` if their
/// strings are long.
pub fn download_packed(store: &RowStore, rows: Range<usize>) -> Result<Option<HostRows>> {
    let Some(packed) = pack_text(store, &rows)? else { return Ok(None) };
    let read = |parts: &[Part]| read_pooled(&store.stream, parts);
    let (_, columns) = copy_columns(store, &rows, None, &packed, read)?;
    let heap = Buffer::default();
    Ok(Some(HostRows { len: rows.len(), columns, heap, heap_address: 0, shares_strings: false }))
}

fn read_pooled(stream: &Stream, parts: &[Part]) -> Result<Vec<Buffer>> {
    match padded_bytes(parts) {
        ..=MAX_POOLED_BYTES => read_pinned(stream, parts),
        _ if parts.len() == 1 => read_pageable(parts),
        _ => {
            let (first, second) = parts.split_at(parts.len() / 2);
            Ok([read_pooled(stream, first)?, read_pooled(stream, second)?].concat())
        }
    }
}

fn padded_bytes(parts: &[Part]) -> usize {
    parts.iter().map(|(_, bytes)| bytes.len() + align_of::<u128>()).sum()
}

/// It waits for each part.
fn read_pageable(parts: &[Part]) -> Result<Vec<Buffer>> {
    let read = |(source, bytes): &Part| {
        let mut buffer = MutableBuffer::from_len_zeroed(bytes.len());
        source.read_at(bytes.start, buffer.as_slice_mut())?;
        Ok(buffer.into())
    };
    parts.iter().map(read).collect()
}

/// It waits once.
fn read_pinned(stream: &Stream, parts: &[Part]) -> Result<Vec<Buffer>> {
    let mut staging = Staging::empty(stream.gpu());
    staging.ensure_capacity(padded_bytes(parts))?;
    let places = parts.iter().map(|(_, bytes)| staging.reserve::<u8>(bytes.len()));
    let places = places.collect::<Result<Vec<_>>>()?;
    let started = parts.iter().zip(&places).try_for_each(|((source, bytes), &at)| {
        // SAFETY: the wait follows, however this ends.
        unsafe { source.start_read(bytes.start, staging.slice::<u8>(at, bytes.len())) }
    });
    stream.synchronize().and(started)?;
    let all = staging.into_arrow();
    Ok(parts
        .iter()
        .zip(places)
        .map(|((_, bytes), at)| all.slice_with_length(at, bytes.len()))
        .collect())
}

/// Some bytes of a buffer on the device.
type Part<'a> = (&'a device::Buffer, Range<usize>);

fn copy_rows(
    store: &mut RowStore,
    rows: Range<usize>,
    read: impl FnOnce(&[Part]) -> Result<Vec<Buffer>>,
) -> Result<HostRows> {
    let texts = store.texts(&rows, ANY_ADDRESS)?;
    let shares_strings = texts.heap_bytes() < texts.total_bytes();
    let strings = texts.run()?;
    // Batches will point into shared strings, and must not keep pinned memory.
    let kept = shares_strings.then(|| read_pageable(&[whole(&strings)])).transpose()?;
    let (heap, columns) =
        copy_columns(store, &rows, (!shares_strings).then_some(&strings), &[], read)?;
    let heap = heap.or(kept.and_then(|mut kept| kept.pop())).expect("one of them has read it");
    Ok(HostRows { len: rows.len(), columns, heap, heap_address: strings.address(), shares_strings })
}

/// Reads the heap with them, if there is one. Either all string columns are `packed`, or none.
fn copy_columns(
    store: &RowStore,
    rows: &Range<usize>,
    heap: Option<&device::Buffer>,
    packed: &[PackedText],
    read: impl FnOnce(&[Part]) -> Result<Vec<Buffer>>,
) -> Result<(Option<Buffer>, Vec<HostColumn>)> {
    let (mut parts, mut packed) = (Vec::new(), packed.iter());
    let mut add = |part| {
        parts.push(part);
        parts.len() - 1
    };
    let (heap, mut places) = (heap.map(whole).map(&mut add), Vec::new());
    for (column, saw_null) in store.columns.iter().zip(store.saw_null()?) {
        let width = column.ty.bytes();
        let (values, bytes) = match (column.ty == Type::Text).then(|| packed.next()).flatten() {
            Some(text) => (add(whole(&text.offsets)), Some(add(whole(&text.bytes)))),
            None => (add((&column.values, rows.start * width..rows.end * width)), None),
        };
        places.push((
            column.ty,
            values,
            bytes,
            saw_null.then(|| add((&column.validity, rows.clone()))),
        ));
    }
    let buffers = read(&parts)?;
    let buffer = |at: usize| buffers[at].clone();
    let columns = places.into_iter().map(|(ty, values, bytes, validity)| HostColumn {
        ty,
        values: buffer(values),
        validity: validity.map(buffer),
        layout: bytes.map(buffer).map_or(Layout::Stored, Layout::Packed),
    });
    Ok((heap.map(buffer), columns.collect()))
}

fn whole(buffer: &device::Buffer) -> Part<'_> {
    (buffer, 0..buffer.len())
}
