//! Converts any Arrow array to one of the plain types that the device holds, and back.
//!
//! A dictionary becomes its values. A type with no counterpart becomes bytes in Arrow's row format,
//! which are equal when the values are.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, new_null_array};
use arrow::compute::{cast, is_null, nullif, take};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::row::{RowConverter, Rows, SortField};

use super::repack::repack;
use super::types::is_opaque;

type Result<T> = std::result::Result<T, ArrowError>;

fn converter(data_type: &DataType) -> Result<RowConverter> {
    RowConverter::new(vec![SortField::new(data_type.clone())])
}

fn null_row(converter: &RowConverter, data_type: &DataType) -> Result<Rows> {
    converter.convert_columns(&[new_null_array(data_type, 1)])
}

pub fn to_plain(array: &ArrayRef) -> Result<ArrayRef> {
    match array.data_type() {
        // Views, since the strings may take far more than 2 GiB once they are repeated.
        DataType::Dictionary(_, values)
            if matches!(**values, DataType::Utf8 | DataType::Binary) =>
        {
            let views = if values.is_string() { DataType::Utf8View } else { DataType::BinaryView };
            // This cast overlooks NULLs among a dictionary's values.
            nullif(&cast(array, &views)?, &is_null(array)?)
        }
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            to_plain(&take(dictionary.values(), dictionary.keys(), None)?)
        }
        DataType::Null => Ok(Arc::new(BooleanArray::new_null(array.len()))),
        DataType::Float16 => cast(array, &DataType::Float32),
        opaque if is_opaque(opaque) => {
            let converter = converter(opaque)?;
            let rows = converter.convert_columns(std::slice::from_ref(array))?;
            let (nulls, null) = (array.logical_nulls(), null_row(&converter, opaque)?);
            let is_valid = |at| match opaque {
                // A union's NULL belongs to one of its members, which only the bytes remember.
                DataType::Union(..) => rows.row(at) != null.row(0),
                _ => nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at)),
            };
            let bytes = rows.iter().enumerate().map(|(at, row)| is_valid(at).then(|| row.data()));
            Ok(Arc::new(bytes.collect::<BinaryViewArray>()))
        }
        _ => Ok(Arc::clone(array)),
    }
}

/// `array` has the [plain type](super::types::plain_type) of `data_type`.
pub fn from_plain(array: ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    match data_type {
        DataType::Dictionary(_, values) => repack(from_plain(array, values)?, data_type),
        DataType::Null => Ok(new_null_array(data_type, array.len())),
        DataType::Float16 => cast(&array, data_type),
        opaque if is_opaque(opaque) => {
            let converter = converter(opaque)?;
            let null = null_row(&converter, opaque)?;
            let parser = converter.parser();
            let rows = array.as_binary_view().iter();
            let rows = rows.map(|bytes| bytes.map_or(null.row(0), |bytes| parser.parse(bytes)));
            // Dictionaries inside it come back as their values.
            repack(converter.convert_rows(rows)?.remove(0), opaque)
        }
        _ => Ok(array),
    }
}
