//! Translates scalar functions. They are known by type, because a user may take over any name.

use std::any::Any;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::functions::datetime::date_part::DatePartFunc;
use datafusion::functions::unicode::substr::SubstrFunc;
use datafusion::physical_expr::ScalarFunctionExpr;

use super::translator::{Translator, Typed};
use super::{arithmetic, literal};
use crate::column::Type;
use crate::functions::{Supported, refuse};
use crate::ir::{Expr, Function};
use crate::strict::Checked;

pub fn translate(call: &ScalarFunctionExpr, translator: &mut Translator) -> Supported<Expr> {
    let function: &dyn Any = call.fun().inner().as_ref();
    match call.args() {
        operands if function.is::<Checked>() => {
            let operands = translator.chain(operands)?;
            let operator = function.downcast_ref::<Checked>();
            if let Some(result) = operator.and_then(|&it| arithmetic::checked(it, operands)) {
                return Ok(result);
            }
        }
        [text, numbers @ ..] if function.is::<SubstrFunc>() => {
            let args = [vec![translator.text(text)?], translator.translate_all(numbers)?].concat();
            if args.len() <= 3 && args[1..].iter().all(|number| number.ty == Type::I64) {
                return Ok(Function::SUBSTRING.call(Type::Text, args));
            }
        }
        [name, moment]
            if function.is::<DatePartFunc>() && *call.return_type() == DataType::Int32 =>
        {
            let name = literal::value(name).and_then(|name| name.try_as_str()?).unwrap_or_default();
            let name = name.to_lowercase();
            let moment = match calendar_part(&name) {
                Some(_) => translator.typed(moment)?,
                None => translator.typed_twice(moment)?,
            };
            if let Some(part) = date_part(&name, moment) {
                return Ok(part);
            }
        }
        _ => {}
    }
    refuse!("{call} has no GPU implementation")
}

fn date_part(name: &str, Typed { expr, data_type }: Typed) -> Option<Expr> {
    let ticks_per_second: u128 = match data_type {
        DataType::Date32 => return Some(calendar_part(name)?.call(Type::I32, [expr])),
        DataType::Timestamp(TimeUnit::Second, None) => 1,
        DataType::Timestamp(TimeUnit::Millisecond, None) | DataType::Date64 => 1_000,
        DataType::Timestamp(TimeUnit::Microsecond, None) => 1_000_000,
        DataType::Timestamp(TimeUnit::Nanosecond, None) => 1_000_000_000,
        _ => return None,
    };
    let ticks = |seconds| Expr::number(Type::I64, seconds * ticks_per_second);
    let day = Function::DAY_OF.call(Type::I32, [expr.clone(), ticks(86_400)]);
    let (seconds, units) = match name {
        "hour" => (3600, 24),
        "minute" => (60, 60),
        _ => return Some(calendar_part(name)?.call(Type::I32, [day])),
    };
    let part = Function::CLOCK_PART
        .call(Type::I32, [expr, ticks(seconds), Expr::number(Type::I64, units)]);
    Some(part.only_if(day.tested_for_value()))
}

fn calendar_part(name: &str) -> Option<Function> {
    match name {
        "year" => Some(Function::YEAR),
        "quarter" => Some(Function::QUARTER),
        "month" => Some(Function::MONTH),
        "day" => Some(Function::DAY),
        "dow" => Some(Function::DAY_OF_WEEK),
        _ => None,
    }
}
