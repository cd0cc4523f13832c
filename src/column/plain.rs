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

use super::Type;
use super::repack::{has_room, member_types, repack};

type Result<T> = std::result::Result<T, ArrowError>;

/// A dictionary's value type, and any other type itself.
pub fn unpacked(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => unpacked(values),
        other => other,
    }
}

/// Whether the device knows its values only as bytes in the row format.
pub fn is_opaque(data_type: &DataType) -> bool {
    let data_type = unpacked(data_type);
    Type::of_plain(data_type).is_none() && !matches!(data_type, DataType::Null | DataType::Float16)
}

/// Whether batches of the type can be put together once each has dictionaries of its own. Arrow
/// merges only those of primitives and plain strings, and else needs keys for all their values.
fn dictionaries_come_back(data_type: &DataType) -> bool {
    use DataType::*;
    let Dictionary(keys, values) = data_type else {
        return member_types(data_type).into_iter().all(dictionaries_come_back);
    };
    match **values {
        Boolean | Utf8 | LargeUtf8 | Binary | LargeBinary => true,
        // Arrow's `take` makes no NULL of these for a NULL key.
        Union(..) | RunEndEncoded(..) => false,
        _ => values.is_primitive() || has_room(keys) && dictionaries_come_back(values),
    }
}

/// `None` for the few types that could not be converted back.
pub fn plain_type(data_type: &DataType) -> Option<DataType> {
    if !dictionaries_come_back(data_type) {
        return None;
    }
    Some(match unpacked(data_type) {
        DataType::Null => DataType::Boolean,
        DataType::Float16 => DataType::Float32,
        opaque if is_opaque(opaque) => {
            let has_rows = RowConverter::supports_fields(&[SortField::new(opaque.clone())]);
            return has_rows.then_some(DataType::BinaryView);
        }
        plain => plain.clone(),
    })
}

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

/// `array` has the [`plain_type`] of `data_type`.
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
