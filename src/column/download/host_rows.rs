//! Rows that have come from the device, and the Arrow batches that are made of them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::{iter, ptr};

use arrow::array::{
    ArrayData, ArrayRef, AsArray, BinaryArray, BooleanArray, RecordBatch, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use bytemuck::{Pod, cast_slice};

use super::strings::Strings;
use crate::column::args::Text;
use crate::column::physical::{from_physical, to_batch};
use crate::column::size::ORDINARY_ROW_BYTES;
use crate::column::types::{Type, physical_type};

/// A batch of several rows has at most this many bytes of strings copied into it.
const MAX_BATCH_BYTES: usize = 32 << 20;

/// Rows as the device stored them. Making batches is left to the threads that consume them.
pub struct HostRows {
    pub(super) len: usize,
    pub(super) columns: Vec<HostColumn>,
    pub(super) heap: Buffer,
    /// The device address that the heap had, which the strings still refer to.
    pub(super) heap_address: u64,
    /// Whether rows point to the same long strings.
    pub(super) shares_strings: bool,
}

pub(super) struct HostColumn {
    pub(super) ty: Type,
    pub(super) values: Buffer,
    /// A byte for each row.
    pub(super) validity: Option<Buffer>,
    pub(super) layout: Layout,
}

/// What a column's values are.
pub(super) enum Layout {
    /// Of its type. A signed integer may be narrower than its field.
    Stored,
    /// The 32-bit offsets of strings that lie end to end in these bytes.
    Packed(Buffer),
    /// The 16-bit codes of these entries.
    Coded(BinaryArray),
}

impl HostRows {
    pub fn from_physical_batch(batch: &RecordBatch) -> Self {
        let (len, mut heap) = (batch.num_rows(), Vec::new());
        let (mut starts, mut shares_strings) = (HashMap::new(), false);
        let column = |array: &ArrayRef| {
            let ty = Type::of_physical(array.data_type()).expect("the batch is plain");
            let values = match ty {
                Type::Bool => bytes(array.as_boolean().values()),
                Type::Text => {
                    let texts = array.as_binary_view().iter().map(|string| {
                        let (end, string) = (heap.len(), string.unwrap_or_default());
                        let start = match string.len() > ORDINARY_ROW_BYTES {
                            true => *starts.entry(ptr::from_ref(string)).or_insert(end),
                            false => end,
                        };
                        match start < end {
                            true => shares_strings = true,
                            false => heap.extend_from_slice(string),
                        }
                        Text { bytes: start as u64, length: string.len() as u64 }
                    });
                    Buffer::from(cast_slice::<_, u8>(&texts.collect::<Vec<_>>()))
                }
                _ => array.to_data().buffers()[0].clone(),
            };
            let validity = array.nulls().map(|nulls| bytes(nulls.inner()));
            HostColumn { ty, values, validity, layout: Layout::Stored }
        };
        let columns = batch.columns().iter().map(column).collect();
        Self { len, columns, heap: Buffer::from_vec(heap), heap_address: 0, shares_strings }
    }

    /// With each column's [`Type::data_type`].
    pub fn to_physical_batch(&self) -> Result<RecordBatch, ArrowError> {
        let fields = self.columns.iter().map(|column| Field::new("", column.ty.data_type(), true));
        self.batch(&Arc::new(Schema::new(fields.collect::<Vec<_>>())), 0..self.len)
    }

    pub fn bytes(&self) -> usize {
        let bytes = |column: &HostColumn| {
            let strings = if let Layout::Packed(bytes) = &column.layout { bytes.len() } else { 0 };
            column.values.len() + column.validity.as_ref().map_or(0, Buffer::len) + strings
        };
        self.heap.len() + self.columns.iter().map(bytes).sum::<usize>()
    }

    /// Sorts by the last `count` columns, which hold 64-bit row numbers, and drops them.
    pub fn sorted_by_last(mut self, count: usize) -> Self {
        if count == 0 {
            return self;
        }
        let keys = self.columns.split_off(self.columns.len() - count);
        let keys: Vec<&[u64]> = keys.iter().map(|key| key.values.typed_data()).collect();
        let numbers = |row: usize| keys.iter().map(move |key| key[row]);
        let mut order = Vec::from_iter(0..self.len);
        order.sort_unstable_by(|&a, &b| numbers(a).cmp(numbers(b)));
        for HostColumn { ty, values, validity, layout } in &mut self.columns {
            assert!(matches!(layout, Layout::Stored));
            let mut sorted = MutableBuffer::new(values.len());
            for row in &order {
                sorted.extend_from_slice(&values[row * ty.bytes()..][..ty.bytes()]);
            }
            *values = sorted.into();
            if let Some(validity) = validity {
                *validity = Buffer::from_vec(order.iter().map(|&row| validity[row]).collect());
            }
        }
        self
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Says which columns hold codes, and of which entries.
    pub fn with_dictionaries(mut self, dictionaries: &[Option<BinaryArray>]) -> Self {
        for (column, entries) in self.columns.iter_mut().zip(dictionaries) {
            if let Some(entries) = entries {
                assert_eq!(column.ty, Type::U16);
                column.layout = Layout::Coded(entries.clone());
            }
        }
        self
    }

    /// Whether rows may have the same long strings. Their batches may then be far larger than they are.
    pub fn shares_strings(&self, batch_rows: usize) -> bool {
        let max_bytes = MAX_BATCH_BYTES / batch_rows;
        let has_long_entries = |column: &HostColumn| match &column.layout {
            Layout::Coded(entries) => entries.offsets().lengths().any(|it| it > max_bytes),
            _ => false,
        };
        self.shares_strings || self.columns.iter().any(has_long_entries)
    }

    /// One batch, unless the rows have too many bytes, or distinct values for their types. Each is
    /// made only when it is asked for.
    pub fn batches(
        self: Arc<Self>,
        schema: SchemaRef,
        rows: Range<usize>,
    ) -> impl Iterator<Item = Result<RecordBatch, ArrowError>> {
        use ArrowError::{DictionaryKeyOverflowError, OffsetOverflowError};
        let mut pending = vec![rows];
        iter::from_fn(move || {
            loop {
                let rows = pending.pop()?;
                if rows.len() == 1 || self.copied_bytes(&schema, &rows) <= MAX_BATCH_BYTES {
                    match self.batch(&schema, rows.clone()) {
                        Err(OffsetOverflowError(_) | DictionaryKeyOverflowError)
                            if rows.len() > 1 => {}
                        batch => return Some(batch),
                    }
                }
                let middle = rows.start.midpoint(rows.end);
                pending.extend([middle..rows.end, rows.start..middle]);
            }
        })
    }

    fn copied_bytes(&self, schema: &Schema, rows: &Range<usize>) -> usize {
        let columns = self.columns.iter().zip(schema.fields());
        let bytes = columns.filter_map(|(column, field)| {
            Some(self.strings(column, rows)?.copied_bytes(field.data_type()))
        });
        bytes.sum()
    }

    pub fn batch(&self, schema: &SchemaRef, rows: Range<usize>) -> Result<RecordBatch, ArrowError> {
        let arrays = self.columns.iter().zip(schema.fields()).map(|(column, field)| {
            let physical =
                physical_type(field.data_type()).expect("the device has held this column");
            from_physical(self.array(column, &physical, &rows)?, field.data_type())
        });
        to_batch(schema, arrays.collect::<Result<_, _>>()?, rows.len())
    }

    fn array(
        &self,
        column: &HostColumn,
        data_type: &DataType,
        rows: &Range<usize>,
    ) -> Result<ArrayRef, ArrowError> {
        let nulls = column.validity.as_ref().map(|bytes| bits(&bytes[rows.clone()]).into());
        if let Some(strings) = self.strings(column, rows) {
            return strings.to_array(nulls, data_type);
        }
        let width = column.ty.bytes();
        let values = &column.values[rows.start * width..rows.end * width];
        let values = match (column.ty, data_type.primitive_width()) {
            (Type::Bool, _) => return Ok(Arc::new(BooleanArray::new(bits(values), nulls))),
            (Type::I8, Some(wide)) if wide > width => widened::<i8>(values, wide),
            (Type::I16, Some(wide)) if wide > width => widened::<i16>(values, wide),
            (Type::I32, Some(wide)) if wide > width => widened::<i32>(values, wide),
            (Type::I64, Some(wide)) if wide > width => widened::<i64>(values, wide),
            _ if rows.len() == self.len => column.values.clone(),
            // A copy, because operators count all the memory that a slice keeps alive.
            _ => Buffer::from(values),
        };
        let array = ArrayData::builder(data_type.clone()).len(rows.len()).nulls(nulls);
        Ok(make_array(array.add_buffer(values).build()?))
    }

    fn strings<'a>(&'a self, column: &'a HostColumn, rows: &Range<usize>) -> Option<Strings<'a>> {
        Some(match &column.layout {
            Layout::Stored if column.ty != Type::Text => return None,
            Layout::Stored => Strings::InHeap {
                texts: &cast_slice(&column.values)[rows.clone()],
                heap: &self.heap,
                address: self.heap_address,
                may_share: self.shares_strings && self.heap.len() <= i32::MAX as usize,
            },
            Layout::Packed(bytes) => Strings::Packed {
                offsets: &cast_slice(&column.values)[rows.start..=rows.end],
                bytes,
            },
            Layout::Coded(entries) => {
                Strings::Coded { codes: &cast_slice(&column.values)[rows.clone()], entries }
            }
        })
    }
}

/// Sign-extends each `N` to this many bytes.
fn widened<N: Pod + Into<i128>>(values: &[u8], width: usize) -> Buffer {
    fn to<N: Pod, W: ArrowNativeType>(values: &[u8], widen: impl Fn(N) -> W) -> Buffer {
        Buffer::from_vec(cast_slice(values).iter().map(|&value| widen(value)).collect())
    }
    match width {
        2 => to(values, |value: N| value.into() as i16),
        4 => to(values, |value: N| value.into() as i32),
        8 => to(values, |value: N| value.into() as i64),
        16 => to(values, N::into),
        _ => unreachable!("no other integer is narrowed"),
    }
}

fn bytes(bits: &BooleanBuffer) -> Buffer {
    Buffer::from_vec(bits.iter().map(u8::from).collect())
}

fn bits(bytes: &[u8]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(bytes.len(), |index| bytes[index] != 0)
}
