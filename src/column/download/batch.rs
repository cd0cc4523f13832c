//! Puts columns that have come from the device together under DataFusion's schema.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use arrow::error::ArrowError;

use crate::column::repack::with_nulls_among_values;

/// A dictionary that is declared not null may still have NULLs, as long as they are not its keys.
pub fn to_batch(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch, ArrowError> {
    let conform = |(column, field): (ArrayRef, &FieldRef)| match field.data_type() {
        DataType::Dictionary(..) if !field.is_nullable() && column.null_count() > 0 => {
            with_nulls_among_values(&column)
        }
        _ => Ok(column),
    };
    let columns =
        columns.into_iter().zip(schema.fields()).map(conform).collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)
}
