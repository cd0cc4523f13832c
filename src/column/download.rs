//! Brings stored rows to the host, and makes Arrow batches of them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BinaryArray, BinaryViewArray, BooleanArray, LargeBinaryArray,
    LargeStringArray, RecordBatch, RecordBatchOptions, StringArray, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;

use super::args::Text;
use super::{ANY_ADDRESS, RowStore, Type, from_plain, plain_type};
use crate::Result;

/// Rows as the device stored them. Making batches is left to the threads that consume them.
pub struct HostRows {
    len: usize,
    columns: Vec<HostColumn>,
    heap: Vec<u8>,
    heap_address: u64,
}

struct HostColumn {
    ty: Type,
    values: Buffer,
    validity: Option<Vec<u8>>,
}

impl HostRows {
    /// Empties the store.
    pub fn take(store: &mut RowStore) -> Result<Self> {
        let len = store.len();
        let heap = store.move_text(0..len, ANY_ADDRESS)?;
        let mut columns = Vec::new();
        for (column, saw_null) in store.columns.iter().zip(store.saw_null()?) {
            let mut values = MutableBuffer::from_len_zeroed(len * column.ty.bytes());
            column.values.read_into(values.as_slice_mut())?;
            let validity = saw_null.then(|| column.validity.read(len)).transpose()?;
            columns.push(HostColumn { ty: column.ty, values: values.into(), validity });
        }
        store.clear();
        Ok(Self { len, columns, heap: heap.read(heap.len())?, heap_address: heap.address() })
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

    /// One batch, unless the rows have too many bytes or distinct values for their types.
    pub fn batches(
        &self,
        schema: &SchemaRef,
        rows: Range<usize>,
    ) -> Result<Vec<RecordBatch>, ArrowError> {
        use ArrowError::{DictionaryKeyOverflowError, OffsetOverflowError};
        match self.batch(schema, rows.clone()) {
            Err(OffsetOverflowError(_) | DictionaryKeyOverflowError) if rows.len() > 1 => {
                let middle = rows.start.midpoint(rows.end);
                let halves =
                    [rows.start..middle, middle..rows.end].map(|half| self.batches(schema, half));
                Ok(halves.into_iter().collect::<Result<Vec<_>, _>>()?.concat())
            }
            batch => Ok(vec![batch?]),
        }
    }

    fn batch(&self, schema: &SchemaRef, rows: Range<usize>) -> Result<RecordBatch, ArrowError> {
        let arrays = self.columns.iter().zip(schema.fields()).map(|(column, field)| {
            let plain = plain_type(field.data_type()).expect("the device has held this column");
            from_plain(self.array(column, &plain, &rows)?, field.data_type())
        });
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        let arrays = arrays.collect::<Result<_, _>>()?;
        RecordBatch::try_new_with_options(Arc::clone(schema), arrays, &options)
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
            // A copy, because operators count all the memory that a slice keeps alive.
            _ => {
                let array = ArrayData::builder(data_type.clone()).len(rows.len()).nulls(nulls);
                Ok(make_array(array.add_buffer(Buffer::from(values)).build()?))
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
        let bytes = texts.iter().map(|text| text.length as usize).sum();
        Ok(match data_type {
            DataType::BinaryView => Arc::new(BinaryViewArray::from_iter(strings)),
            DataType::Utf8View => Arc::new(BinaryViewArray::from_iter(strings).to_string_view()?),
            DataType::LargeBinary => Arc::new(LargeBinaryArray::from_iter(strings)),
            DataType::LargeUtf8 => Arc::new(LargeStringArray::try_from_binary(strings.collect())?),
            _ if bytes > i32::MAX as usize => return Err(ArrowError::OffsetOverflowError(bytes)),
            DataType::Binary => Arc::new(BinaryArray::from_iter(strings)),
            _ => Arc::new(StringArray::try_from_binary(strings.collect())?),
        })
    }

    fn bytes_of(&self, text: &Text) -> &[u8] {
        match text.length {
            0 => &[],
            length => &self.heap[(text.bytes - self.heap_address) as usize..][..length as usize],
        }
    }
}

fn bits(bytes: &[u8]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(bytes.len(), |index| bytes[index] != 0)
}
