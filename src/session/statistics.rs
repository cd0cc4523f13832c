//! A resident column's statistics, in DataFusion's terms.

use arrow::array::{ArrayData, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue};

use crate::column::{Encoding, ResidentColumn, is_opaque};

pub fn column_statistics(column: &ResidentColumn, data_type: &DataType) -> ColumnStatistics {
    let unknown = ColumnStatistics::new_unknown();
    // The device may not see such a column's NULLs or equal values as SQL does.
    if is_opaque(data_type) {
        return unknown;
    }
    let statistics = &column.statistics;
    let is_counted = statistics.is_unique
        || statistics.longest_run.is_some()
        || matches!(column.encoding, Encoding::Dictionary { .. });
    let distinct = if is_counted { Precision::Exact } else { Precision::Inexact };
    let range = statistics.range.as_ref().filter(|_| statistics.nulls < column.rows);
    let exact = |end: Option<&i128>| {
        end.and_then(|&end| scalar(end, data_type)).map_or(Precision::Absent, Precision::Exact)
    };
    unknown
        .with_null_count(Precision::Exact(statistics.nulls))
        .with_distinct_count(distinct(statistics.distinct))
        .with_min_value(exact(range.map(|range| range.start())))
        .with_max_value(exact(range.map(|range| range.end())))
}

/// The value of `data_type` that is stored as `number`.
fn scalar(number: i128, data_type: &DataType) -> Option<ScalarValue> {
    if *data_type == DataType::Boolean {
        return Some((number != 0).into());
    }
    let bytes = Buffer::from_slice_ref([number]).slice_with_length(0, data_type.primitive_width()?);
    let data = ArrayData::builder(data_type.clone()).len(1).add_buffer(bytes).build().ok()?;
    ScalarValue::try_from_array(&make_array(data), 0).ok()
}
