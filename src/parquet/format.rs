//! Which columns the device decodes, and into what.

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use datafusion::parquet::basic::{ConvertedType, Type as Physical};
use datafusion::parquet::schema::types::ColumnDescriptor;

use super::args::{self, ValueFormat};
use crate::column::args::TextView;
use crate::column::{Type, has_wide_keys};

/// How a column's values are stored in a file, and how the device reads them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Format {
    physical: Physical,
    kind: u32,
    stored_bytes: usize,
    /// Of a value in the chunk. Kernels widen or narrow a number to its type as they read it.
    pub(super) width: usize,
    /// The nanoseconds in a unit of an `INT96` timestamp.
    unit: u32,
    /// Of a value in Arrow's row format, for a type that the device holds in that.
    pub(super) encoded_bytes: usize,
}

/// Whether some file could hold a column of this type that the device decodes.
pub fn is_decodable(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Float16 | Decimal256(..) | FixedSizeBinary(_) | Interval(_))
        || Type::of_physical(without_dictionary(data_type)).is_some()
}

/// Arrow's reader fails if a dictionary's keys are too few for its values.
fn without_dictionary(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(keys, values) if has_wide_keys(keys) && values.is_string() => values,
        other => other,
    }
}

impl Format {
    /// `None` unless the device gives the values that Arrow's reader would give as `data_type`.
    pub fn of(column: &ColumnDescriptor, data_type: &DataType) -> Option<Self> {
        use DataType::*;
        if column.max_rep_level() > 0 || column.max_def_level() > 1 {
            return None;
        }
        let (physical, mut unit, mut encoded_bytes) = (column.physical_type(), 0, 0);
        let length = usize::try_from(column.type_length()).unwrap_or(0);
        let mut row_format = |kind, stored_bytes, value_bytes: usize| {
            encoded_bytes = 1 + value_bytes;
            (kind, stored_bytes, size_of::<TextView>())
        };
        let (kind, stored_bytes, width) = match (physical, without_dictionary(data_type)) {
            (Physical::BOOLEAN, Boolean) => (args::VALUE_BOOLEAN, 0, 1),
            (
                Physical::INT32,
                Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32 | Date32 | Time32(_),
            )
            | (Physical::INT32, Decimal32(..) | Decimal64(..) | Decimal128(..))
            | (Physical::FLOAT, Float32) => (args::VALUE_LITTLE_ENDIAN, 4, 4),
            (
                Physical::INT64,
                Int64 | UInt64 | Date64 | Time64(_) | Timestamp(..) | Duration(_),
            )
            | (Physical::INT64, Decimal64(..) | Decimal128(..))
            | (Physical::DOUBLE, Float64) => (args::VALUE_LITTLE_ENDIAN, 8, 8),
            (Physical::INT96, Timestamp(time_unit, _)) => {
                unit = nanoseconds_in(time_unit);
                (args::VALUE_INT96, 12, 8)
            }
            (Physical::FIXED_LEN_BYTE_ARRAY, Decimal32(..) | Decimal64(..) | Decimal128(..))
                if (1..=data_type.primitive_width()?).contains(&length) =>
            {
                (args::VALUE_BIG_ENDIAN, length, length.next_multiple_of(8))
            }
            (Physical::BYTE_ARRAY, Decimal128(..)) => (args::VALUE_BIG_ENDIAN, 0, 16),
            (Physical::BYTE_ARRAY, Decimal256(..)) => row_format(args::VALUE_DECIMAL256, 0, 32),
            (Physical::FIXED_LEN_BYTE_ARRAY, fixed) => match (fixed, length) {
                (Float16, 2) => (args::VALUE_FLOAT16, 2, 4),
                (Decimal256(..), 1..=32) => row_format(args::VALUE_DECIMAL256, length, 32),
                (Interval(IntervalUnit::YearMonth), 12) => row_format(args::VALUE_INTERVAL, 12, 4),
                (Interval(IntervalUnit::DayTime), 12) => row_format(args::VALUE_INTERVAL, 12, 8),
                (&FixedSizeBinary(bytes), 1..) if bytes == column.type_length() => {
                    row_format(args::VALUE_FIXED_BINARY, length, length)
                }
                _ => return None,
            },
            (Physical::BYTE_ARRAY, text) if Type::of_physical(text) == Some(Type::Text) => {
                let is_utf8 = column.converted_type() == ConvertedType::UTF8;
                let kind = if is_utf8 { args::VALUE_UTF8 } else { args::VALUE_BINARY };
                (kind, 0, size_of::<TextView>())
            }
            _ => return None,
        };
        Some(Self { physical, kind, stored_bytes, width, unit, encoded_bytes })
    }

    /// The device memory that decoding takes for each row, apart from the pages.
    pub fn row_bytes(self) -> usize {
        self.width + self.encoded_bytes + size_of::<u32>()
    }

    /// Whether `PLAIN` values need no decoding.
    pub(super) fn is_stored_as_decoded(self) -> bool {
        self.kind == args::VALUE_LITTLE_ENDIAN
    }

    /// Strings point into their pages, so those must stay with the chunk.
    pub(super) fn keeps_pages(self) -> bool {
        matches!(self.kind, args::VALUE_BINARY | args::VALUE_UTF8)
    }

    /// Whether kernels read its values as strings.
    pub(super) fn makes_views(self) -> bool {
        self.keeps_pages() || self.encoded_bytes > 0
    }

    pub(super) fn has_encoding(self, encoding: u32) -> bool {
        use Physical::*;
        match encoding {
            args::ENCODING_PLAIN => true,
            args::ENCODING_RLE_DICTIONARY => self.physical != BOOLEAN,
            args::ENCODING_RLE => self.physical == BOOLEAN,
            args::ENCODING_DELTA_BINARY_PACKED => matches!(self.physical, INT32 | INT64),
            args::ENCODING_DELTA_LENGTH_BYTE_ARRAY => self.physical == BYTE_ARRAY,
            args::ENCODING_DELTA_BYTE_ARRAY => {
                matches!(self.physical, BYTE_ARRAY | FIXED_LEN_BYTE_ARRAY)
            }
            args::ENCODING_BYTE_STREAM_SPLIT => self.stored_bytes > 0 && self.physical != INT96,
            _ => false,
        }
    }

    /// Of a dictionary page of this size.
    pub(super) fn max_entries(self, bytes: usize) -> usize {
        match (self.physical, self.stored_bytes) {
            (Physical::BOOLEAN, _) => bytes * 8,
            (_, 0) => bytes / size_of::<u32>(),
            (_, stored_bytes) => bytes / stored_bytes,
        }
    }

    pub(super) fn args(self) -> ValueFormat {
        ValueFormat {
            kind: self.kind,
            stored_bytes: self.stored_bytes as u32,
            width: self.width as u32,
            unit: self.unit,
            encoded_bytes: self.encoded_bytes as u64,
        }
    }
}

fn nanoseconds_in(unit: &TimeUnit) -> u32 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}
