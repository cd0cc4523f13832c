//! Translates scalar functions. They are known by type, because a user may take over any name.

use std::any::Any;

use arrow::datatypes::DataType;
use datafusion::functions::datetime::date_part::DatePartFunc;
use datafusion::functions::unicode::substr::SubstrFunc;
use datafusion::physical_expr::ScalarFunctionExpr;

use super::expr::{Physical, Translator};
use super::literal;
use super::refusal::{Supported, refuse};
use crate::column::Type;
use crate::pipeline::{Expr, Function};

pub fn translate(call: &ScalarFunctionExpr, translator: &mut Translator) -> Supported<Expr> {
    let function: &dyn Any = call.fun().inner().as_ref();
    if function.is::<SubstrFunc>() {
        let args = translator.translate_all(call.args())?;
        let types: Vec<_> = args.iter().map(|arg| arg.ty).collect();
        if let [Type::Text, Type::I64] | [Type::Text, Type::I64, Type::I64] = types[..] {
            return Ok(Function::SUBSTRING.call(Type::Text, args));
        }
    }
    if function.is::<DatePartFunc>()
        && let ([part, date], DataType::Int32) = (call.args(), call.return_type())
        && let Some(part) = date_part(part)
    {
        let date = translator.typed(date)?;
        if date.data_type == DataType::Date32 {
            return Ok(part.call(Type::I32, [date.expr]));
        }
    }
    refuse!("{call} has no GPU implementation")
}

fn date_part(name: &Physical) -> Option<Function> {
    match literal::value(name)?.try_as_str()??.to_lowercase().as_str() {
        "year" => Some(Function::YEAR),
        "quarter" => Some(Function::QUARTER),
        "month" => Some(Function::MONTH),
        "day" => Some(Function::DAY),
        _ => None,
    }
}
