//! Converts any Arrow array to one of the physical types that the device holds, and back.
//!
//! A dictionary becomes its values. A type with no counterpart becomes bytes in Arrow's row format,
//! which are equal when the values are.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, RecordBatch, RecordBatchOptions,
    UInt64Array, make_array, new_null_array,
};
use arrow::compute::{CastOptions, cast, cast_with_options, concat, is_null, nullif, take};
use arrow::datatypes::{DataType, FieldRef, SchemaRef, UInt64Type};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, Rows, SortField};

use super::types::{has_wide_keys, is_row_encoded, member_types};

type Result<T> = std::result::Result<T, ArrowError>;

fn converter(data_type: &DataType) -> Result<RowConverter> {
    RowConverter::new(vec![SortField::new(data_type.clone())])
}

fn null_row(converter: &RowConverter, data_type: &DataType) -> Result<Rows> {
    converter.convert_columns(&[new_null_array(data_type, 1)])
}

pub fn to_physical(array: &ArrayRef) -> Result<ArrayRef> {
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
            to_physical(&take(dictionary.values(), dictionary.keys(), None)?)
        }
        DataType::Null => Ok(Arc::new(BooleanArray::new_null(array.len()))),
        DataType::Float16 => cast(array, &DataType::Float32),
        opaque if is_row_encoded(opaque) => {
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

/// `array` has the [physical type](super::types::physical_type) of `data_type`.
pub fn from_physical(array: ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    match data_type {
        DataType::Dictionary(_, values) => repack(from_physical(array, values)?, data_type),
        DataType::Null => Ok(new_null_array(data_type, array.len())),
        DataType::Float16 => cast(&array, data_type),
        opaque if is_row_encoded(opaque) => {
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

/// Arrow cannot merge dictionaries of booleans, but has no need to if they are one array.
static BOOLEANS: LazyLock<ArrayRef> =
    LazyLock::new(|| Arc::new(BooleanArray::from(vec![Some(false), Some(true), None])));

/// Dictionary-encodes again, at any depth of a nested type. `array` has `data_type`, but for
/// dictionaries that are their values.
fn repack(array: ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if array.data_type() == data_type {
        return Ok(array);
    }
    if let DataType::Dictionary(keys, values) = data_type {
        return pack(repack(array, values)?, keys, data_type);
    }
    let data = array.to_data();
    let members = data.child_data().iter().zip(member_types(data_type));
    let members = members.map(|(member, ty)| Ok(repack(make_array(member.clone()), ty)?.to_data()));
    let members = members.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().data_type(data_type.clone()).child_data(members).build()?))
}

fn pack(values: ArrayRef, keys: &DataType, dictionary: &DataType) -> Result<ArrayRef> {
    let nulls = values.logical_nulls();
    let (codes, values): (ArrayRef, _) = match values.data_type() {
        easy if easy.is_string() || easy.is_integer() => return cast_exactly(&values, dictionary),
        DataType::Boolean => (cast(&values, &DataType::UInt8)?, Arc::clone(&BOOLEANS)),
        _ if has_wide_keys(keys) => {
            (Arc::new(UInt64Array::new((0..values.len() as u64).collect(), nulls)), values)
        }
        _ => encode_distinct(&values).map(|(codes, distinct)| (Arc::new(codes) as _, distinct))?,
    };
    assemble(&codes, keys, &values, dictionary)
}

/// Puts downloaded columns together under `schema`.
///
/// A dictionary that is declared not null may still have NULLs, as long as they are not its keys.
pub fn to_batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let conform = |(column, field): (ArrayRef, &FieldRef)| match field.data_type() {
        DataType::Dictionary(..) if !field.is_nullable() && column.null_count() > 0 => {
            with_nulls_among_values(&column)
        }
        _ => Ok(column),
    };
    let columns = columns.into_iter().zip(schema.fields()).map(conform).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)
}

/// The same dictionary, whose NULL keys point to a NULL value instead.
fn with_nulls_among_values(array: &ArrayRef) -> Result<ArrayRef> {
    let dictionary = array.as_any_dictionary();
    let mut values = Arc::clone(dictionary.values());
    if values.is_empty() || values.is_valid(values.len() - 1) {
        values = concat(&[&values, &new_null_array(values.data_type(), 1)])?;
    }
    let codes = cast(dictionary.keys(), &DataType::UInt64)?;
    let codes = codes.as_primitive::<UInt64Type>().iter();
    let codes = codes.map(|code| code.unwrap_or(values.len() as u64 - 1));
    let codes: ArrayRef = Arc::new(UInt64Array::from_iter_values(codes));
    assemble(&codes, dictionary.keys().data_type(), &values, array.data_type())
}

fn assemble(
    codes: &ArrayRef,
    keys: &DataType,
    values: &ArrayRef,
    dictionary: &DataType,
) -> Result<ArrayRef> {
    let keys = cast_exactly(codes, keys);
    let keys = keys.map_err(|_| ArrowError::DictionaryKeyOverflowError)?.to_data().into_builder();
    Ok(make_array(keys.data_type(dictionary.clone()).child_data(vec![values.to_data()]).build()?))
}

/// Each value's index among the distinct values, and those values.
fn encode_distinct(values: &ArrayRef) -> Result<(UInt64Array, ArrayRef)> {
    let rows = converter(values.data_type())?.convert_columns(std::slice::from_ref(values))?;
    let (mut codes, mut firsts) = (HashMap::new(), Vec::new());
    let codes = (0..values.len()).map(|at| {
        values.is_valid(at).then(|| {
            *codes.entry(rows.row(at)).or_insert_with(|| {
                firsts.push(at as u64);
                firsts.len() as u64 - 1
            })
        })
    });
    Ok((codes.collect(), take(values, &UInt64Array::from(firsts), None)?))
}

fn cast_exactly(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}
