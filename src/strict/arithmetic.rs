//! Integer operators that fail where DataFusion's wrap. They are functions, because a plan's
//! encoding has no place for `BinaryExpr`'s own flag.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, Datum, PrimitiveArray,
    downcast_integer,
};
use arrow::compute::kernels::numeric::{add, mul, neg, sub};
use arrow::compute::try_binary;
use arrow::datatypes::{ArrowNativeType, DataType, Field, FieldRef};
use arrow::error::ArrowError;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature,
};
use datafusion::physical_expr_common::datum::apply;

use super::adapters::ANY_ARGUMENTS;
use Checked::*;

/// An operator on arguments of one integer type. `a + b + c` is one call, so that it is not deep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Checked {
    Add,
    Subtract,
    Multiply,
    ShiftLeft,
    ShiftRight,
    Negate,
}

impl Checked {
    pub(super) const ALL: [Self; 6] = [Add, Subtract, Multiply, ShiftLeft, ShiftRight, Negate];

    pub(super) fn operator(self) -> Option<Operator> {
        Some(match self {
            Add => Operator::Plus,
            Subtract => Operator::Minus,
            Multiply => Operator::Multiply,
            ShiftLeft => Operator::BitwiseShiftLeft,
            ShiftRight => Operator::BitwiseShiftRight,
            Negate => return None,
        })
    }

    fn step(self, left: &ColumnarValue, right: &ColumnarValue) -> Result<ColumnarValue> {
        match self {
            Add => apply(left, right, add),
            Subtract => apply(left, right, sub),
            Multiply => apply(left, right, mul),
            _ => apply(left, right, |values, counts| self.shift(values, counts)),
        }
    }

    fn shift(self, values: &dyn Datum, counts: &dyn Datum) -> Result<ArrayRef, ArrowError> {
        macro_rules! of_type {
            ($ty:ty) => {
                self.shift_integers::<$ty>(values, counts)
            };
        }
        downcast_integer! {
            values.get().0.data_type() => (of_type),
            other => Err(ArrowError::InvalidArgumentError(format!("cannot shift {other}"))),
        }
    }

    fn shift_integers<T: ArrowPrimitiveType<Native: Into<i128> + TryFrom<i128>>>(
        self,
        values: &dyn Datum,
        counts: &dyn Datum,
    ) -> Result<ArrayRef, ArrowError> {
        let [values, counts] = [values.get(), counts.get()];
        let rows = if values.1 { counts.0.len() } else { values.0.len() };
        let [values, counts] = [values, counts].map(|(array, is_scalar)| {
            let array = array.as_primitive::<T>();
            match is_scalar {
                true => std::iter::repeat_n(array.iter().next().flatten(), rows).collect(),
                false => array.clone(),
            }
        });
        let shifted: PrimitiveArray<T> = try_binary(&values, &counts, |value, count| {
            // Past 64 places, nothing more changes.
            let factor = count.to_usize().map(|count| 1i128 << count.min(64));
            let result = factor.and_then(|factor| match self {
                ShiftLeft => value.into().mul_checked(factor).ok(),
                _ => Some(value.into().div_euclid(factor)),
            });
            result.and_then(|result| result.try_into().ok()).ok_or_else(|| {
                ArrowError::ArithmeticOverflow(format!("cannot shift {value:?} by {count:?}"))
            })
        })?;
        Ok(Arc::new(shifted))
    }
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self {
            Add => "checked_add",
            Subtract => "checked_subtract",
            Multiply => "checked_multiply",
            ShiftLeft => "checked_shift_left",
            ShiftRight => "checked_shift_right",
            Negate => "checked_negate",
        }
    }

    /// A call is named as its operator is, so that no column needs an alias. An alias would keep
    /// `count(DISTINCT a + b)` from being planned as two aggregates.
    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        let names = Vec::from_iter(args.iter().map(|arg| arg.schema_name().to_string()));
        Ok(match self.operator() {
            Some(operator) => names.join(&format!(" {operator} ")),
            None => format!("(- {})", names.concat()),
        })
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, arg_types: &[DataType]) -> Result<DataType> {
        Ok(arg_types[0].clone())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let is_nullable = args.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Field::new(self.name(), args.arg_fields[0].data_type().clone(), is_nullable).into())
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match (self, &call.args[..]) {
            (Negate, [ColumnarValue::Array(values)]) => Ok(neg(values)?.into()),
            (Negate, [ColumnarValue::Scalar(value)]) => {
                Ok(ScalarValue::arithmetic_negate(value)?.into())
            }
            (Negate, _) | (_, []) => internal_err!("wrong arguments for {}", self.name()),
            (_, [first, rest @ ..]) => {
                rest.iter().try_fold(first.clone(), |left, right| self.step(&left, right))
            }
        }
    }
}
