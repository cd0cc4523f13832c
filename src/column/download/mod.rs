//! From stored rows on the device to Arrow batches.

mod host_rows;

use std::ops::Range;

use arrow::buffer::{Buffer, MutableBuffer};

use self::host_rows::HostColumn;
pub use self::host_rows::HostRows;
use crate::column::move_text::ANY_ADDRESS;
use crate::column::store::RowStore;
use crate::device::Staging;
use crate::error::Result;

/// The store's strings in these rows must not be read afterwards.
pub fn download(store: &mut RowStore, rows: Range<usize>) -> Result<HostRows> {
    copy_rows(store, rows, Destination::Separate(Vec::new()))
}

/// As [`download`] and several times faster, for many rows that will soon be dropped.
pub fn download_pinned(store: &mut RowStore, rows: Range<usize>) -> Result<HostRows> {
    copy_rows(store, rows, Destination::Pinned(Staging::new(store.stream.gpu())?, Vec::new()))
}

fn copy_rows(
    store: &mut RowStore,
    rows: Range<usize>,
    mut destination: Destination,
) -> Result<HostRows> {
    let texts = store.texts(&rows, ANY_ADDRESS)?;
    let shares_strings = texts.heap_bytes() < texts.total_bytes();
    let strings = texts.run()?;
    strings.read_into(destination.add(strings.len())?)?;
    for column in &store.columns {
        let width = column.ty.bytes();
        column.values.read_at(rows.start * width, destination.add(rows.len() * width)?)?;
    }
    let (mut buffers, mut columns) = (destination.into_buffers(), Vec::new());
    let heap = buffers.remove(0);
    for ((column, values), saw_null) in store.columns.iter().zip(buffers).zip(store.saw_null()?) {
        let mut validity = saw_null.then(|| vec![0; rows.len()]);
        validity.iter_mut().try_for_each(|bytes| column.validity.read_at(rows.start, bytes))?;
        columns.push(HostColumn { ty: column.ty, values, validity });
    }
    Ok(HostRows { len: rows.len(), columns, heap, heap_address: strings.address(), shares_strings })
}

/// Host buffers, which are filled one after another.
enum Destination {
    Separate(Vec<MutableBuffer>),
    /// With the range of each.
    Pinned(Staging, Vec<Range<usize>>),
}

impl Destination {
    fn add(&mut self, bytes: usize) -> Result<&mut [u8]> {
        match self {
            Self::Separate(buffers) => {
                buffers.push(MutableBuffer::from_len_zeroed(bytes));
                Ok(buffers.last_mut().expect("it was just added"))
            }
            Self::Pinned(staging, ranges) => {
                let at = staging.reserve::<u8>(bytes)?;
                ranges.push(at..at + bytes);
                Ok(staging.slice(at, bytes))
            }
        }
    }

    fn into_buffers(self) -> Vec<Buffer> {
        match self {
            Self::Separate(buffers) => buffers.into_iter().map(Buffer::from).collect(),
            Self::Pinned(staging, ranges) => {
                let all = staging.into_arrow();
                ranges.iter().map(|range| all.slice_with_length(range.start, range.len())).collect()
            }
        }
    }
}
