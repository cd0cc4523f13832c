//! The argument types for which a function has a GPU implementation.

use arrow::datatypes::DataType;

/// Tests one argument's type, after DataFusion's coercions. A dictionary counts as its values.
pub type TypeTest = fn(&DataType) -> bool;

pub enum Signature {
    Exact(&'static [TypeTest]),
    /// One or more arguments.
    Variadic(TypeTest),
    OneOf(&'static [Signature]),
}

impl Signature {
    pub fn accepts(&self, types: &[&DataType]) -> bool {
        match self {
            Self::Exact(tests) => {
                tests.len() == types.len() && tests.iter().zip(types).all(|(test, ty)| test(ty))
            }
            Self::Variadic(test) => !types.is_empty() && types.iter().all(|ty| test(ty)),
            Self::OneOf(signatures) => signatures.iter().any(|signature| signature.accepts(types)),
        }
    }
}

pub fn is_int64(data_type: &DataType) -> bool {
    *data_type == DataType::Int64
}

pub fn is_float64(data_type: &DataType) -> bool {
    *data_type == DataType::Float64
}

/// The device cannot see the NULLs of a union's members.
pub fn has_visible_nulls(data_type: &DataType) -> bool {
    !matches!(data_type, DataType::Union(..))
}
