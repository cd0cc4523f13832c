//! Estimates the bytes of rows, to keep chunks of long rows small.

use arrow::array::{Array, ArrayRef, AsArray, GenericByteArray, GenericByteViewArray};
use arrow::datatypes::{ArrowNativeType, ByteArrayType, ByteViewType, DataType};

use super::types::is_row_encoded;

/// A row that is longer than this counts for several, which keeps chunks of such rows small.
pub const ORDINARY_ROW_BYTES: usize = 256;

/// The most bytes in a chunk whose capacity is this many rows.
pub fn chunk_bytes(chunk_rows: usize) -> usize {
    chunk_rows * ORDINARY_ROW_BYTES
}

/// The bytes that `array` has beyond a number's for each row. Nested types get a guess, and strings
/// short enough to lie in their views may go uncounted.
pub fn total_length(array: &ArrayRef) -> usize {
    /// A slice of a nested array is charged for all that it was cut from.
    const MAX_FOR_NESTED: usize = 8192;
    fn of_bytes<T: ByteArrayType>(array: &GenericByteArray<T>) -> usize {
        array.offsets()[array.len()].as_usize() - array.offsets()[0].as_usize()
    }
    fn of_views<T: ByteViewType>(array: &GenericByteViewArray<T>) -> usize {
        if array.data_buffers().is_empty() { 0 } else { array.lengths().map(|n| n as usize).sum() }
    }
    match array.data_type() {
        DataType::Utf8 => of_bytes(array.as_string::<i32>()),
        DataType::LargeUtf8 => of_bytes(array.as_string::<i64>()),
        DataType::Binary => of_bytes(array.as_binary::<i32>()),
        DataType::LargeBinary => of_bytes(array.as_binary::<i64>()),
        DataType::Utf8View => of_views(array.as_string_view()),
        DataType::BinaryView => of_views(array.as_binary_view()),
        DataType::Dictionary(..) => {
            let (values, keys) = (array.as_any_dictionary().values(), array.as_any_dictionary());
            match total_length(values) {
                few if few <= ORDINARY_ROW_BYTES => few / values.len().max(1) * array.len(),
                _ => keys.normalized_keys().into_iter().map(length_in(values)).sum(),
            }
        }
        opaque if is_row_encoded(opaque) => {
            array.get_buffer_memory_size().min(array.len() * MAX_FOR_NESTED)
        }
        _ => 0,
    }
}

/// As [`total_length`], but views are sampled: reading them all takes as long as uploading them.
pub fn sampled_length(array: &ArrayRef) -> usize {
    const SAMPLES: usize = 8;
    let rows = (0..array.len()).step_by(array.len() / SAMPLES + 1);
    match (array.data_type(), rows.len()) {
        (DataType::Utf8View, n @ 1..) => {
            rows.map(length_in(array)).sum::<usize>() / n * array.len()
        }
        _ => total_length(array),
    }
}

fn length_in(array: &ArrayRef) -> Box<dyn Fn(usize) -> usize + '_> {
    if let Some(strings) = array.as_string_opt::<i32>() {
        Box::new(|row| strings.value(row).len())
    } else if let Some(strings) = array.as_string_opt::<i64>() {
        Box::new(|row| strings.value(row).len())
    } else if let Some(strings) = array.as_string_view_opt() {
        Box::new(|row| strings.value(row).len())
    } else if let Some(strings) = array.as_binary_opt::<i32>() {
        Box::new(|row| strings.value(row).len())
    } else if array.data_type().is_primitive() {
        Box::new(|_| 0)
    } else {
        Box::new(|row| total_length(&array.slice(row, 1)))
    }
}
