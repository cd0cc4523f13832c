//! From stored rows on the device to Arrow batches.

mod host_rows;
mod views;

use std::ops::Range;

use arrow::buffer::{Buffer, MutableBuffer};

use self::host_rows::HostColumn;
pub use self::host_rows::HostRows;
use crate::column::move_text::ANY_ADDRESS;
use crate::column::store::RowStore;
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
    let mut parts = vec![(&strings, 0..strings.len())];
    for column in &store.columns {
        let width = column.ty.bytes();
        parts.push((&column.values, rows.start * width..rows.end * width));
    }
    // Batches will point into shared strings, and must not keep pinned memory.
    let (kept, others) = parts.split_at(shares_strings.into());
    let (mut buffers, mut columns) = ([read_pageable(kept)?, read(others)?].concat(), Vec::new());
    let heap = buffers.remove(0);
    for ((column, values), saw_null) in store.columns.iter().zip(buffers).zip(store.saw_null()?) {
        let mut validity = saw_null.then(|| vec![0; rows.len()]);
        validity.iter_mut().try_for_each(|bytes| column.validity.read_at(rows.start, bytes))?;
        columns.push(HostColumn { ty: column.ty, values, validity });
    }
    Ok(HostRows { len: rows.len(), columns, heap, heap_address: strings.address(), shares_strings })
}
