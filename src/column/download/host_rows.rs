//! Rows that have come from the device, and the Arrow batches that are made of them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::{iter, ptr};

use arrow::array::{
    ArrayData, ArrayRef, AsArray, BinaryArray, BooleanArray, LargeBinaryArray, LargeStringArray,
    RecordBatch, StringArray, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;

use super::views::Views;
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
    pub(super) validity: Option<Vec<u8>>,
}

impl HostRows {
    pub fn from_physical_batch(batch: &RecordBatch) -> Self {
        let (len, mut heap) = (batch.num_rows(), Vec::new());
        let (mut starts, mut shares_strings) = (HashMap::new(), false);
        let column = |array: &ArrayRef| {
            let ty = Type::of_physical(array.data_type()).expect("the batch is plain");
            let values = match ty {
                Type::Bool => Buffer::from_vec(bytes(array.as_boolean().values())),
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
                    Buffer::from(bytemuck::cast_slice::<_, u8>(&texts.collect::<Vec<_>>()))
                }
                _ => array.to_data().buffers()[0].clone(),
            };
            HostColumn { ty, values, validity: array.nulls().map(|nulls| bytes(nulls.inner())) }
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
            column.values.len() + column.validity.as_ref().map_or(0, Vec::len)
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
        for HostColumn { ty, values, validity } in &mut self.columns {
            let mut sorted = MutableBuffer::new(values.len());
            for row in &order {
                sorted.extend_from_slice(&values[row * ty.bytes()..][..ty.bytes()]);
            }
            *values = sorted.into();
            if let Some(validity) = validity {
                *validity = order.iter().map(|&row| validity[row]).collect();
            }
        }
        self
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// If so, their batches may be far larger than they are.
    pub fn shares_strings(&self) -> bool {
        self.shares_strings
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
        columns
            .filter(|(column, field)| {
                column.ty == Type::Text && !self.points_into_heap(field.data_type())
            })
            .flat_map(|(column, _)| &bytemuck::cast_slice::<_, Text>(&column.values)[rows.clone()])
            .map(|text| text.length as usize)
            .sum()
    }

    /// Whether arrays of this type point into the heap. Otherwise they have a copy, because
    /// operators count all the memory that an array keeps alive.
    fn points_into_heap(&self, data_type: &DataType) -> bool {
        let has_views = matches!(data_type, DataType::Utf8View | DataType::BinaryView);
        has_views && self.shares_strings && self.heap.len() <= i32::MAX as usize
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
        let width = column.ty.bytes();
        let values = &column.values[rows.start * width..rows.end * width];
        let nulls = column.validity.as_ref().map(|bytes| bits(&bytes[rows.clone()]).into());
        match column.ty {
            Type::Bool => Ok(Arc::new(BooleanArray::new(bits(values), nulls))),
            Type::Text => self.strings(bytemuck::cast_slice(values), nulls, data_type),
            _ => {
                // Some of the rows are copied, because operators count all the memory that a slice keeps alive.
                let is_whole = rows.len() == self.len;
                let values = if is_whole { column.values.clone() } else { Buffer::from(values) };
                let array = ArrayData::builder(data_type.clone()).len(rows.len()).nulls(nulls);
                Ok(make_array(array.add_buffer(values).build()?))
            }
        }
    }

    fn strings(
        &self,
        texts: &[Text],
        nulls: Option<NullBuffer>,
        data_type: &DataType,
    ) -> Result<ArrayRef, ArrowError> {
        let strings = texts.iter().enumerate().map(|(row, text)| {
            nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| self.bytes_of(text))
        });
        let bytes = || texts.iter().map(|text| text.length as usize).sum();
        Ok(match data_type {
            DataType::BinaryView | DataType::Utf8View => {
                let (strings, is_text) =
                    (strings.map(Option::unwrap_or_default), *data_type == DataType::Utf8View);
                let views = match self.points_into_heap(data_type) {
                    true => Views::within(&self.heap, strings),
                    // A spilled string may have been of any type.
                    false if bytes() > u32::MAX as usize => {
                        return Err(ArrowError::OffsetOverflowError(bytes()));
                    }
                    false => Views::of_copies(strings),
                };
                if is_text { views.into_strings(nulls)? } else { views.into_binary(nulls) }
            }
            DataType::LargeBinary => Arc::new(LargeBinaryArray::from_iter(strings)),
            DataType::LargeUtf8 => Arc::new(LargeStringArray::try_from_binary(strings.collect())?),
            _ if bytes() > i32::MAX as usize => {
                return Err(ArrowError::OffsetOverflowError(bytes()));
            }
            DataType::Binary => Arc::new(BinaryArray::from_iter(strings)),
            _ => Arc::new(StringArray::try_from_binary(strings.collect())?),
        })
    }

    fn bytes_of(&self, text: &Text) -> &[u8] {
        match text.length {
            0 => &[],
            length => {
                &self.heap[text.bytes.wrapping_sub(self.heap_address) as usize..][..length as usize]
            }
        }
    }
}

fn bytes(bits: &BooleanBuffer) -> Vec<u8> {
    bits.iter().map(u8::from).collect()
}

fn bits(bytes: &[u8]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(bytes.len(), |index| bytes[index] != 0)
}
