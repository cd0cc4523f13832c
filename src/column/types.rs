//! How Arrow's types are held on the device.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use arrow::row::{RowConverter, SortField};

/// A kernel's type for a value. What it means (a date, a decimal's scale) is the planner's affair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Bool,
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
    Text,
}

impl Type {
    pub const ALL: [Self; 13] = {
        use Type::*;
        [Bool, I8, I16, I32, I64, I128, U8, U16, U32, U64, F32, F64, Text]
    };

    pub fn of(data_type: &DataType) -> Option<Self> {
        Self::of_physical(&physical_type(data_type)?)
    }

    /// `None` for a type that must be converted first.
    pub fn of_physical(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        Some(match data_type {
            Boolean => Self::Bool,
            Int8 => Self::I8,
            Int16 => Self::I16,
            Int32 | Decimal32(..) | Date32 | Time32(_) => Self::I32,
            Int64 | Decimal64(..) | Date64 | Time64(_) | Timestamp(..) | Duration(_) => Self::I64,
            Decimal128(..) => Self::I128,
            UInt8 => Self::U8,
            UInt16 => Self::U16,
            UInt32 => Self::U32,
            UInt64 => Self::U64,
            Float32 => Self::F32,
            Float64 => Self::F64,
            Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => Self::Text,
            _ => return None,
        })
    }

    /// An Arrow type that holds the same bits.
    pub fn data_type(self) -> DataType {
        self.counterparts().0
    }

    pub fn cuda_name(self) -> &'static str {
        self.counterparts().1
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64 | Self::I128)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    fn counterparts(self) -> (DataType, &'static str) {
        match self {
            Self::Bool => (DataType::Boolean, "bool"),
            Self::I8 => (DataType::Int8, "i8"),
            Self::I16 => (DataType::Int16, "i16"),
            Self::I32 => (DataType::Int32, "i32"),
            Self::I64 => (DataType::Int64, "i64"),
            Self::I128 => (DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0), "i128"),
            Self::U8 => (DataType::UInt8, "u8"),
            Self::U16 => (DataType::UInt16, "u16"),
            Self::U32 => (DataType::UInt32, "u32"),
            Self::U64 => (DataType::UInt64, "u64"),
            Self::F32 => (DataType::Float32, "f32"),
            Self::F64 => (DataType::Float64, "f64"),
            Self::Text => (DataType::BinaryView, "Text"),
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
            Self::I128 | Self::Text => 16,
        }
    }
}

/// A dictionary's value type, and any other type itself.
pub fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => value_type(values),
        other => other,
    }
}

/// Whether the device knows its values only as bytes in the row format.
pub fn is_row_encoded(data_type: &DataType) -> bool {
    let data_type = value_type(data_type);
    Type::of_physical(data_type).is_none()
        && !matches!(data_type, DataType::Null | DataType::Float16)
}

/// Whether batches of the type can be put together once each has dictionaries of its own. Arrow
/// merges only those of primitives and plain strings, and else needs keys for all their values.
fn dictionaries_round_trip(data_type: &DataType) -> bool {
    use DataType::*;
    let Dictionary(keys, values) = data_type else {
        return member_types(data_type).into_iter().all(dictionaries_round_trip);
    };
    match **values {
        Boolean | Utf8 | LargeUtf8 | Binary | LargeBinary => true,
        // Arrow's `take` makes no NULL of these for a NULL key.
        Union(..) | RunEndEncoded(..) => false,
        _ => values.is_primitive() || has_wide_keys(keys) && dictionaries_round_trip(values),
    }
}

/// The Arrow type that values of `data_type` are converted to for the device. `None` for the few
/// types that could not be converted back.
pub fn physical_type(data_type: &DataType) -> Option<DataType> {
    if !dictionaries_round_trip(data_type) {
        return None;
    }
    Some(match value_type(data_type) {
        DataType::Null => DataType::Boolean,
        DataType::Float16 => DataType::Float32,
        opaque if is_row_encoded(opaque) => {
            let has_rows = RowConverter::supports_fields(&[SortField::new(opaque.clone())]);
            return has_rows.then_some(DataType::BinaryView);
        }
        physical => physical.clone(),
    })
}

/// Whether keys of this type can number every row, so that a dictionary may repeat its values.
pub fn has_wide_keys(keys: &DataType) -> bool {
    keys.primitive_width() >= Some(4)
}

/// The types of a nested array's children, in order.
pub fn member_types(data_type: &DataType) -> Vec<&DataType> {
    use DataType::*;
    let fields = match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => vec![item],
        FixedSizeList(item, _) | Map(item, _) => vec![item],
        RunEndEncoded(ends, item) => vec![ends, item],
        Struct(fields) => fields.iter().collect(),
        Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
        _ => Vec::new(),
    };
    fields.into_iter().map(|field| field.data_type()).collect()
}
