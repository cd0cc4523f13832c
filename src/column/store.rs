//! Growable columns that a pipeline writes rows into.

use std::mem::offset_of;
use std::ops::Range;

use super::args::{MaterializedColumn, Target, Text};
use super::move_text::{ANY_ADDRESS, TextMove, Texts};
use super::size::chunk_bytes;
use super::types::Type;
use crate::device::{Buffer, Stream};
use crate::error::{Error, Result};

/// Kernels number rows in 32 bits, and keep the last number for "no row".
pub(super) const MAX_ROWS: usize = u32::MAX as usize - 1;

pub(super) struct StoredColumn {
    pub ty: Type,
    pub values: Buffer,
    pub validity: Buffer,
}

pub struct RowStore {
    pub(super) stream: Stream,
    pub(super) columns: Vec<StoredColumn>,
    /// A byte for each column.
    saw_null: Buffer,
    targets: Buffer,
    len: usize,
    capacity: usize,
}

impl RowStore {
    pub fn new(stream: &Stream, types: &[Type]) -> Result<Self> {
        let empty = || Buffer::new(stream, 0);
        let column = |&ty| Ok(StoredColumn { ty, values: empty()?, validity: empty()? });
        Ok(Self {
            stream: stream.clone(),
            columns: types.iter().map(column).collect::<Result<_>>()?,
            saw_null: Buffer::filled(stream, types.len(), 0)?,
            targets: Buffer::new(stream, types.len() * size_of::<Target>())?,
            len: 0,
            capacity: 0,
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The address of a [`Target`] for each column.
    pub fn targets(&self) -> u64 {
        self.targets.address()
    }

    /// # Safety
    /// A kernel has written the first `len` rows, and their strings are alive.
    pub unsafe fn set_len(&mut self, len: usize) {
        assert!(len <= self.capacity);
        self.len = len;
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// What each row takes, but for its strings' own bytes.
    pub fn row_bytes(&self) -> usize {
        self.columns.iter().map(|column| column.ty.bytes() + 1).sum()
    }

    /// The capacity that [`Self::reserve`] would leave. `None` if there would be too many rows.
    pub fn capacity_for(&self, more: usize) -> Option<usize> {
        let needed = Some(self.len + more).filter(|&needed| needed <= MAX_ROWS)?;
        let grown = needed.max(2 * self.capacity).min(MAX_ROWS);
        Some(if needed <= self.capacity { self.capacity } else { grown })
    }

    pub fn reserve(&mut self, more: usize) -> Result<()> {
        self.set_capacity(self.capacity_for(more).unwrap_or(usize::MAX))
    }

    pub fn set_capacity(&mut self, capacity: usize) -> Result<()> {
        assert!(self.len <= capacity);
        if capacity > MAX_ROWS {
            return Err(Error::InvalidInput(format!("over {MAX_ROWS} rows must be held at once")));
        }
        if capacity == self.capacity {
            return Ok(());
        }
        let mut targets = Vec::new();
        for (column, flag) in self.columns.iter_mut().zip(self.saw_null.address()..) {
            column.values.resize(capacity * column.ty.bytes(), self.len * column.ty.bytes())?;
            column.validity.resize(capacity, self.len)?;
            let (values, validity) = (column.values.address(), column.validity.address());
            targets.push(Target { values, validity, saw_null: flag });
        }
        self.capacity = capacity;
        self.targets.queue_write(&targets)
    }

    /// Copies the strings of `rows` that lie at `addresses` into a new heap, which is returned
    /// and must outlive them.
    pub fn move_text(&mut self, rows: Range<usize>, addresses: Range<u64>) -> Result<Buffer> {
        self.texts(&rows, addresses)?.run()
    }

    pub fn exceeds_a_chunk(&self, rows: &Range<usize>) -> Result<bool> {
        let chunk_rows = self.stream.gpu().properties().chunk_rows;
        Ok(rows.len() > chunk_rows
            || self.texts(rows, ANY_ADDRESS)?.total_bytes() > chunk_bytes(chunk_rows))
    }

    /// The size of the heap that all its strings would need.
    pub fn text_bytes(&self) -> Result<usize> {
        Ok(self.texts(&(0..self.len), ANY_ADDRESS)?.heap_bytes())
    }

    /// Whether these rows' strings should reach the host a half at a time. Not if the halves share
    /// most of them, which would then come twice.
    pub fn is_worth_halving(&self, rows: &Range<usize>) -> Result<bool> {
        let bytes = |rows| self.texts(&rows, ANY_ADDRESS).map(|texts| texts.heap_bytes());
        let (whole, middle) = (bytes(rows.clone())?, rows.start.midpoint(rows.end));
        Ok(whole > chunk_bytes(self.stream.gpu().properties().chunk_rows)
            && rows.len() > 1
            && bytes(rows.start..middle)? + bytes(middle..rows.end)? < whole + whole / 2)
    }

    /// The result must be used before the rows change.
    pub(super) fn texts(&self, rows: &Range<usize>, from: Range<u64>) -> Result<TextMove> {
        assert!(rows.end <= self.len);
        let stride = Type::Text.bytes();
        let texts = self.columns.iter().filter(|column| column.ty == Type::Text).map(|column| {
            let addresses = column.values.address() + (rows.start * stride) as u64;
            Texts { addresses, lengths: addresses + offset_of!(Text, length) as u64, stride }
        });
        // SAFETY: the rows are stored, and whoever stored them keeps their strings alive.
        unsafe { TextMove::new(&self.stream, texts.collect(), rows.len(), from) }
    }

    /// Whether each column has ever been given a NULL.
    pub(super) fn saw_null(&self) -> Result<Vec<bool>> {
        if self.columns.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.saw_null.read::<u8>(self.columns.len())?.into_iter().map(|b| b != 0).collect())
    }

    /// The columns, for later pipelines to read. One without NULLs costs them no validity check.
    pub fn stored(&self) -> Result<Vec<MaterializedColumn>> {
        let describe = |(column, saw_null): (&StoredColumn, bool)| MaterializedColumn {
            values: column.values.address(),
            validity: if saw_null { column.validity.address() } else { 0 },
            stride: column.ty.bytes() as u64,
        };
        Ok(self.columns.iter().zip(self.saw_null()?).map(describe).collect())
    }
}
