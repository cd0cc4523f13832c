//! The functions and casts that make a string, and the cast from one.

use arrow::datatypes::DataType;
use datafusion::functions::string::concat::ConcatFunc;
use datafusion::functions::string::lower::LowerFunc;
use datafusion::functions::string::replace::ReplaceFunc;
use datafusion::functions::string::upper::UpperFunc;

use super::letter_case::{CLASSES, LOWER, UPPER};
use crate::column::Type;
use crate::functions::scalar::Implementation::{Call, Compose};
use crate::functions::scalar::{ScalarFunction, is};
use crate::functions::types::Signature::{Exact, Variadic};
use crate::functions::types::Typed;
use crate::ir::{Expr, Function, Nulls, device_functions};

pub const FUNCTIONS: &[ScalarFunction] = &[
    ScalarFunction {
        is: is::<LowerFunc>,
        signature: Exact(&[DataType::is_string]),
        implementation: Compose(|args, _| change_case(args, &LOWER, &CLASSES)),
    },
    ScalarFunction {
        is: is::<UpperFunc>,
        signature: Exact(&[DataType::is_string]),
        implementation: Compose(|args, _| change_case(args, &UPPER, &[])),
    },
    ScalarFunction {
        is: is::<ConcatFunc>,
        signature: Variadic(DataType::is_string),
        implementation: Compose(concat),
    },
    ScalarFunction {
        is: is::<ReplaceFunc>,
        signature: Exact(&[DataType::is_string, DataType::is_string, DataType::is_string]),
        implementation: Call(Function::making_text("replace_all", "Text(Text, Text, Text)")),
    },
];

device_functions! {
    CONCATENATE = Function::making_text("concatenate", "Text(Text, Text)");
    APPEND = Function { nulls: Nulls::Never, ..Function::making_text("append", "Text(Text, Text)") };
    CHANGE_CASE = Function::making_text("change_case", "Text(Text, Text, Text)");
    FORMAT_INTEGER = Function::making_text("format_integer", "Text(i128)");
    PARSE_INTEGER = Function::fallible("parse_integer", "i128(Text)");
}

/// Each copies all that came before it.
const MAX_PIECES: usize = 16;

fn change_case(args: &[Typed], table: &[u8], classes: &[u8]) -> Option<Expr> {
    Some(Expr::call(
        &CHANGE_CASE,
        Type::Text,
        [args[0].expr.clone(), Expr::text(table), Expr::text(classes)],
    ))
}

fn concat(args: &[Typed], _: &DataType) -> Option<Expr> {
    let append = |text, arg: &Typed| Expr::call(&APPEND, Type::Text, [text, arg.expr.clone()]);
    (args.len() <= MAX_PIECES).then(|| args.iter().fold(Expr::text(b""), append))
}
