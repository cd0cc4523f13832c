//! Brings stored rows to the host.

use std::ops::Range;

use arrow::buffer::{Buffer, MutableBuffer};

use super::args::Text;
use super::host_rows::{HostColumn, HostRows};
use super::{RowStore, Type};
use crate::Result;
use crate::device::Staging;

impl HostRows {
    /// The store's strings in these rows must not be read afterwards.
    pub fn take(store: &mut RowStore, rows: Range<usize>) -> Result<Self> {
        download(store, rows, Landing::Separate(Vec::new()))
    }

    /// As [`Self::take`] and several times faster, for many rows that will soon be dropped.
    pub fn take_pinned(store: &mut RowStore, rows: Range<usize>) -> Result<Self> {
        download(store, rows, Landing::Pinned(Staging::new(store.stream.gpu())?, Vec::new()))
    }
}

fn download(store: &mut RowStore, rows: Range<usize>, mut landing: Landing) -> Result<HostRows> {
    landing.next_buffer()?;
    let pieces = download_strings(store, rows.clone(), &mut landing, &mut 0)?;
    let Piece { rows: first_rows, heap_address } = pieces[0];
    for column in &store.columns {
        landing.next_buffer()?;
        let values = landing.extend(rows.len() * column.ty.bytes())?;
        column.values.read_at(rows.start * column.ty.bytes(), values)?;
        if column.ty == Type::Text {
            let mut texts = bytemuck::cast_slice_mut::<_, Text>(values).iter_mut().skip(first_rows);
            for piece in &pieces[1..] {
                let shift = heap_address.wrapping_sub(piece.heap_address);
                texts
                    .by_ref()
                    .take(piece.rows)
                    .for_each(|text| text.bytes = text.bytes.wrapping_add(shift));
            }
        }
    }
    let (mut buffers, mut columns) = (landing.into_buffers(), Vec::new());
    let heap = buffers.remove(0);
    for ((column, values), saw_null) in store.columns.iter().zip(buffers).zip(store.saw_null()?) {
        let mut validity = saw_null.then(|| vec![0; rows.len()]);
        validity.iter_mut().try_for_each(|bytes| column.validity.read_at(rows.start, bytes))?;
        columns.push(HostColumn { ty: column.ty, values, validity });
    }
    Ok(HostRows { len: rows.len(), columns, heap, heap_address })
}

/// Some rows whose strings came together.
#[derive(Clone, Copy)]
struct Piece {
    rows: usize,
    /// Where their addresses take the heap to start.
    heap_address: u64,
}

/// Adds the rows' strings to the heap, in pieces that the device has room to gather.
fn download_strings(
    store: &mut RowStore,
    rows: Range<usize>,
    heap: &mut Landing,
    heap_bytes: &mut u64,
) -> Result<Vec<Piece>> {
    let most_bytes =
        if rows.len() > 1 { store.stream.gpu().budget().at_hand() } else { usize::MAX };
    let Some(strings) = store.move_text_within(rows.clone(), most_bytes)? else {
        let middle = rows.start.midpoint(rows.end);
        let first = download_strings(store, rows.start..middle, heap, heap_bytes)?;
        return Ok([first, download_strings(store, middle..rows.end, heap, heap_bytes)?].concat());
    };
    strings.read_into(heap.extend(strings.len())?)?;
    let heap_address = strings.address().wrapping_sub(*heap_bytes);
    *heap_bytes += strings.len() as u64;
    Ok(vec![Piece { rows: rows.len(), heap_address }])
}

/// Host buffers, which are filled one after another.
enum Landing {
    Separate(Vec<MutableBuffer>),
    /// With the place of each.
    Pinned(Staging, Vec<Range<usize>>),
}

impl Landing {
    fn next_buffer(&mut self) -> Result<()> {
        match self {
            Self::Separate(buffers) => buffers.push(MutableBuffer::new(0)),
            Self::Pinned(staging, places) => {
                places.push(staging.reserve::<u8>(0).map(|at| at..at)?)
            }
        }
        Ok(())
    }

    /// Of the last buffer.
    fn extend(&mut self, bytes: usize) -> Result<&mut [u8]> {
        match self {
            Self::Separate(buffers) => {
                let last = buffers.last_mut().expect("a buffer was begun");
                let start = last.len();
                last.extend_zeros(bytes);
                Ok(&mut last[start..])
            }
            Self::Pinned(staging, places) => {
                places.last_mut().expect("a buffer was begun").end += bytes;
                staging.extend(bytes)
            }
        }
    }

    fn into_buffers(self) -> Vec<Buffer> {
        match self {
            Self::Separate(buffers) => buffers.into_iter().map(Buffer::from).collect(),
            Self::Pinned(staging, places) => {
                let all = staging.into_arrow();
                places.iter().map(|place| all.slice_with_length(place.start, place.len())).collect()
            }
        }
    }
}
