//! A function that hides an expression from DataFusion's optimizer.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature,
};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};

use super::adapters::ANY_ARGUMENTS;

/// Returns its first argument, or NULL if it has none.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Opaque;

impl Opaque {
    /// What `expr` hides, or else itself.
    pub fn reveal(expr: &PhysicalExprRef) -> PhysicalExprRef {
        let call = ScalarFunctionExpr::try_downcast_func::<Self>(expr.as_ref());
        call.and_then(|call| call.args().first()).map_or_else(|| Arc::clone(expr), Self::reveal)
    }
}

impl ScalarUDFImpl for Opaque {
    fn name(&self) -> &str {
        "opaque"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("return_field_from_args gives the type")
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let none = || Field::new("", DataType::Null, true).into();
        Ok(call.arg_fields.first().cloned().unwrap_or_else(none))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.into_iter().next().unwrap_or(ScalarValue::Null.into()))
    }
}
