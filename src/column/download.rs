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
        let taken = Taking::new(store, rows)?;
        let read = |column| {
            let mut values = MutableBuffer::from_len_zeroed(taken.bytes_of(column));
            taken.read(column, values.as_slice_mut())?;
            Ok(values.into())
        };
        let values = (0..taken.store.columns.len()).map(read).collect::<Result<_>>()?;
        taken.finish(values)
    }

    /// As [`Self::take`] and several times faster, for many rows that will soon be dropped.
    pub fn take_pinned(store: &mut RowStore, rows: Range<usize>) -> Result<Self> {
        let mut staging = Staging::new(store.stream.gpu())?;
        let (taken, mut places, mut end) = (Taking::new(store, rows)?, Vec::new(), 0usize);
        for column in 0..taken.store.columns.len() {
            let start = end.next_multiple_of(align_of::<u128>());
            end = start + taken.bytes_of(column);
            places.push((start, end - start));
        }
        staging.extend(end)?;
        for (column, &(start, len)) in places.iter().enumerate() {
            taken.read(column, staging.slice(start, len))?;
        }
        let all = staging.into_arrow();
        taken.finish(places.iter().map(|&(start, len)| all.slice_with_length(start, len)).collect())
    }
}

/// Rows whose strings have reached the host.
struct Taking<'a> {
    store: &'a RowStore,
    rows: Range<usize>,
    heap: Vec<u8>,
    /// As [`take_strings`] returns them.
    shifts: Vec<(usize, u64)>,
}

impl<'a> Taking<'a> {
    fn new(store: &'a mut RowStore, rows: Range<usize>) -> Result<Self> {
        let mut heap = Vec::new();
        let shifts = take_strings(store, rows.clone(), &mut heap)?;
        Ok(Self { store, rows, heap, shifts })
    }

    fn bytes_of(&self, column: usize) -> usize {
        self.rows.len() * self.store.columns[column].ty.bytes()
    }

    fn read(&self, column: usize, values: &mut [u8]) -> Result<()> {
        let column = &self.store.columns[column];
        column.values.read_at(self.rows.start * column.ty.bytes(), values)?;
        if column.ty == Type::Text {
            let mut texts = bytemuck::cast_slice_mut::<_, Text>(values).iter_mut();
            for &(count, shift) in &self.shifts {
                texts
                    .by_ref()
                    .take(count)
                    .for_each(|text| text.bytes = text.bytes.wrapping_sub(shift));
            }
        }
        Ok(())
    }

    fn finish(self, values: Vec<Buffer>) -> Result<HostRows> {
        let (Self { store, rows, heap, .. }, mut columns) = (self, Vec::new());
        for ((column, values), saw_null) in store.columns.iter().zip(values).zip(store.saw_null()?)
        {
            let mut validity = saw_null.then(|| vec![0; rows.len()]);
            validity.iter_mut().try_for_each(|bytes| column.validity.read_at(rows.start, bytes))?;
            columns.push(HostColumn { ty: column.ty, values, validity });
        }
        Ok(HostRows { len: rows.len(), columns, heap })
    }
}

/// Adds the rows' strings to `heap`, in pieces that the device has room to gather. Returns each
/// piece's number of rows, and how far their addresses are above their offsets.
fn take_strings(
    store: &mut RowStore,
    rows: Range<usize>,
    heap: &mut Vec<u8>,
) -> Result<Vec<(usize, u64)>> {
    let most_bytes =
        if rows.len() > 1 { store.stream.gpu().budget().at_hand() } else { usize::MAX };
    let Some(piece) = store.move_text_within(rows.clone(), most_bytes)? else {
        let middle = rows.start.midpoint(rows.end);
        let first = take_strings(store, rows.start..middle, heap)?;
        return Ok([first, take_strings(store, middle..rows.end, heap)?].concat());
    };
    let offset = heap.len();
    heap.resize(offset + piece.len(), 0);
    piece.read_into(&mut heap[offset..])?;
    Ok(vec![(rows.len(), piece.address().wrapping_sub(offset as u64))])
}
