//! Converts any Arrow array to one of the plain types that the device holds, and back.
//!
//! A dictionary becomes its values. A type with no counterpart becomes bytes in Arrow's row format,
//! which are equal when the values are.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, UInt64Array, make_array,
    new_null_array,
};
use arrow::compute::{CastOptions, cast, cast_with_options, is_null, nullif, take};
use arrow::datatypes::{DataType, FieldRef};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};

use super::Type;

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

/// Whether every dictionary in the type can be made again, and batches of it put together.
/// Arrow finds the distinct values only of numbers and plain strings.
fn dictionaries_come_back(data_type: &DataType, is_nested: bool) -> bool {
    use DataType::*;
    let inside = |field: &FieldRef| dictionaries_come_back(field.data_type(), true);
    match data_type {
        Dictionary(keys, values) => {
            let is_easy =
                values.is_numeric() || matches!(**values, Utf8 | LargeUtf8 | Binary | LargeBinary);
            let may_repeat = keys.primitive_width() >= Some(4) || values.is_primitive();
            is_easy || !is_nested && may_repeat && dictionaries_come_back(values, true)
        }
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => inside(item),
        FixedSizeList(item, _) | Map(item, _) | RunEndEncoded(_, item) => inside(item),
        Struct(fields) => fields.iter().all(inside),
        Union(fields, _) => fields.iter().all(|(_, field)| inside(field)),
        _ => true,
    }
}

/// `None` for the few types that could not be converted back.
pub fn plain_type(data_type: &DataType) -> Option<DataType> {
    if !dictionaries_come_back(data_type, false) {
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
            let rows = converter(opaque)?.convert_columns(std::slice::from_ref(array))?;
            // A union's NULL belongs to one of its members, which only the bytes remember.
            let nulls = array.logical_nulls().filter(|_| !matches!(opaque, DataType::Union(..)));
            let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
            let bytes = rows.iter().enumerate().map(|(at, row)| is_valid(at).then(|| row.data()));
            Ok(Arc::new(bytes.collect::<BinaryViewArray>()))
        }
        _ => Ok(Arc::clone(array)),
    }
}

/// `array` has the [`plain_type`] of `data_type`.
pub fn from_plain(array: ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    match data_type {
        DataType::Dictionary(keys, values) => pack(from_plain(array, values)?, keys, data_type),
        DataType::Null => Ok(new_null_array(data_type, array.len())),
        DataType::Float16 => cast(&array, data_type),
        opaque if is_opaque(opaque) => {
            let converter = converter(opaque)?;
            let null = converter.convert_columns(&[new_null_array(opaque, 1)])?;
            let parser = converter.parser();
            let rows = array.as_binary_view().iter();
            let rows = rows.map(|bytes| bytes.map_or(null.row(0), |bytes| parser.parse(bytes)));
            // Dictionaries inside it come back as their values.
            cast_exactly(&converter.convert_rows(rows)?[0], opaque)
        }
        _ => Ok(array),
    }
}

fn cast_exactly(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}

fn pack(values: ArrayRef, keys: &DataType, dictionary: &DataType) -> Result<ArrayRef> {
    if values.data_type().is_string() || values.data_type().is_integer() {
        return cast_exactly(&values, dictionary);
    }
    // Arrow cannot find the distinct values of every type, and a dictionary may repeat them.
    let numbers = UInt64Array::new((0..values.len() as u64).collect(), values.logical_nulls());
    let keys = cast_exactly(&(Arc::new(numbers) as ArrayRef), keys);
    let keys = keys.map_err(|_| ArrowError::DictionaryKeyOverflowError)?.to_data().into_builder();
    Ok(make_array(keys.data_type(dictionary.clone()).child_data(vec![values.to_data()]).build()?))
}
