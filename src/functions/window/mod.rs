//! SQL's window functions, a file to each family, and what the registry holds for each.

mod frame;
pub mod navigation;
pub mod positions;
pub mod ranking;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{WindowFrame, WindowUDF, WindowUDFImpl};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_plan::windows::WindowUDFExpr;

pub use self::frame::Over;
use super::refusal::{Refusal, Supported};
use crate::column::Type;
use crate::ir::{Expr, WindowColumn};

pub struct WindowFunction {
    /// Recognises DataFusion's function. Never by name, since a user's function may take any name.
    pub is: fn(&WindowUDF) -> bool,
    /// Those of a call's arguments that it needs as values.
    pub arguments: fn(&WindowUDFExpr) -> Supported<Vec<PhysicalExprRef>>,
    pub implementation: fn(&WindowCall) -> Supported<WindowColumn>,
}

pub fn is<T: WindowUDFImpl>(udf: &WindowUDF) -> bool {
    udf.inner().is::<T>()
}

/// One whose arguments DataFusion has accepted.
pub struct WindowCall<'a> {
    pub expr: &'a WindowUDFExpr,
    pub args: Vec<Expr>,
    pub over: &'a Over,
    pub frame: &'a WindowFrame,
    /// Whether DataFusion has turned its order around. It then swaps `first_value` and `last_value` itself.
    pub is_reversed: bool,
    pub ignores_nulls: bool,
}

impl WindowCall<'_> {
    /// The literal at this position, with 0 for NULL.
    fn integer(&self, position: usize, default: i128) -> Supported<i128> {
        let Some(argument) = self.expr.args().get(position) else { return Ok(default) };
        let value = argument.downcast_ref::<Literal>().map(Literal::value);
        match value.map(|value| value.cast_to(&Type::I128.data_type())) {
            Some(Ok(ScalarValue::Decimal128(number, ..))) => Ok(number.unwrap_or(0)),
            _ => Err(Refusal(format!("{argument} is not an integer literal"))),
        }
    }
}
