//! The functions that make a string.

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
        implementation: Compose(|args, _| Some(concat(args))),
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
}

fn change_case(args: &[Typed], table: &[u8], classes: &[u8]) -> Option<Expr> {
    Some(Expr::call(
        &CHANGE_CASE,
        Type::Text,
        [args[0].expr.clone(), Expr::text(table), Expr::text(classes)],
    ))
}

/// As a balanced tree, since each call copies both its sides.
fn concat(args: &[Typed]) -> Expr {
    let side = |args: &[Typed]| match args {
        [] => Expr::text(b""),
        [arg] => arg.expr.clone(),
        _ => concat(args),
    };
    let (first, rest) = args.split_at(args.len() / 2);
    Expr::call(&APPEND, Type::Text, [side(first), side(rest)])
}
