//! Functions of strings that need no new bytes: each gives a number, a truth or a slice.

use arrow::datatypes::DataType;
use arrow::error::ArrowError::ComputeError;
use datafusion::functions::string::ascii::AsciiFunc;
use datafusion::functions::string::btrim::BTrimFunc;
use datafusion::functions::string::contains::ContainsFunc;
use datafusion::functions::string::ends_with::EndsWithFunc;
use datafusion::functions::string::ltrim::LtrimFunc;
use datafusion::functions::string::octet_length::OctetLengthFunc;
use datafusion::functions::string::rtrim::RtrimFunc;
use datafusion::functions::string::split_part::SplitPartFunc;
use datafusion::functions::string::starts_with::StartsWithFunc;
use datafusion::functions::unicode::character_length::CharacterLengthFunc;
use datafusion::functions::unicode::left::LeftFunc;
use datafusion::functions::unicode::right::RightFunc;
use datafusion::functions::unicode::strpos::StrposFunc;
use datafusion::functions::unicode::substr::SubstrFunc;
use datafusion::logical_expr::ScalarUDF;

use super::Implementation::{self, Call, Compose};
use super::{ScalarFunction, is, is_scalar};
use crate::column::Type;
use crate::functions::arithmetic::as_constant;
use crate::functions::types::Signature::{Exact, OneOf, Variadic};
use crate::functions::types::{Typed, is_int64};
use crate::ir::Selectivity::Pattern;
use crate::ir::{Expr, Function, device_functions};

pub const FUNCTIONS: &[ScalarFunction] = &[
    of_strings(
        is::<CharacterLengthFunc>,
        Compose(|args, result| count(&CHARACTER_LENGTH, args, result)),
    ),
    of_strings(is::<OctetLengthFunc>, Compose(|args, result| count(&OCTET_LENGTH, args, result))),
    of_strings(is::<StrposFunc>, Compose(|args, result| count(&POSITION_OF, args, result))),
    of_strings(is::<AsciiFunc>, Call(Function::strict("first_code_point", "i32(Text)"))),
    of_strings(is::<ContainsFunc>, test("has_part")),
    of_strings(is::<StartsWithFunc>, test("has_prefix")),
    of_strings(is::<EndsWithFunc>, test("has_suffix")),
    of_strings(is::<LtrimFunc>, Compose(|args, _| Some(trim(&[&TRIM_START], args)))),
    of_strings(is::<RtrimFunc>, Compose(|args, _| Some(trim(&[&TRIM_END], args)))),
    of_strings(is::<BTrimFunc>, Compose(|args, _| Some(trim(&[&TRIM_START, &TRIM_END], args)))),
    ScalarFunction {
        is: is::<LeftFunc>,
        signature: Exact(&[DataType::is_string, is_int64]),
        implementation: Call(Function::strict("leftmost", "Text(Text, i64)")),
    },
    ScalarFunction {
        is: is::<RightFunc>,
        signature: Exact(&[DataType::is_string, is_int64]),
        implementation: Call(Function::strict("rightmost", "Text(Text, i64)")),
    },
    ScalarFunction {
        is: is::<SubstrFunc>,
        signature: OneOf(&[
            Exact(&[DataType::is_string, is_int64]),
            Exact(&[DataType::is_string, is_int64, is_int64]),
        ]),
        implementation: Call(Function {
            is_safe: |_, arg| {
                arg(1).is_some_and(|start| start.min > i64::MIN.into())
                    && arg(2).is_none_or(|count| count.min >= 0)
            },
            error: Some(|| {
                ComputeError(
                    "substr: negative count not allowed, or start position overflow".into(),
                )
            }),
            ..Function::fallible("substring", "Text(Text, i64); Text(Text, i64, i64)")
        }),
    },
    ScalarFunction {
        is: is::<SplitPartFunc>,
        signature: Exact(&[DataType::is_string, DataType::is_string, is_int64]),
        implementation: Compose(split_part),
    },
];

device_functions! {
    CHARACTER_LENGTH = Function::strict("character_length", "i64(Text)");
    OCTET_LENGTH = Function::strict("octet_length", "i64(Text)");
    POSITION_OF = Function::strict("position_of", "i64(Text, Text)");
    TRIM_START = Function::strict("trim_start", "Text(Text, Text)");
    TRIM_END = Function::strict("trim_end", "Text(Text, Text)");
    SPLIT_PART = Function {
        is_safe: |_, arg| arg(2).is_some_and(|position| !position.contains(0)),
        error: Some(|| ComputeError("split_part: field position must not be zero".into())),
        ..Function::fallible("split_part", "Text(Text, Text, i64)")
    };
}

const fn of_strings(is: fn(&ScalarUDF) -> bool, implementation: Implementation) -> ScalarFunction {
    ScalarFunction { is, signature: Variadic(DataType::is_string), implementation }
}

const fn test(name: &'static str) -> Implementation {
    Call(Function { selectivity: Pattern, ..Function::strict(name, "bool(Text, Text)") })
}

fn call(function: &'static Function, ty: Type, args: &[Typed]) -> Expr {
    Expr::call(function, ty, Vec::from_iter(args.iter().map(|arg| arg.expr.clone())))
}

/// The result has 64 bits only for `LargeUtf8`.
fn count(function: &'static Function, args: &[Typed], result: &DataType) -> Option<Expr> {
    Some(call(function, Type::I64, args).converted(Type::of(result)?))
}

fn trim(ends: &[&'static Function], args: &[Typed]) -> Expr {
    let characters = args.get(1).map_or_else(|| Expr::text(b" "), |arg| arg.expr.clone());
    let trim_one =
        |text, end: &&'static Function| Expr::call(end, Type::Text, [text, characters.clone()]);
    ends.iter().fold(args[0].expr.clone(), trim_one)
}

/// With a scalar position of 0, DataFusion fails even where the string is NULL.
fn split_part(args: &[Typed], _: &DataType) -> Option<Expr> {
    let is_exact = !is_scalar(&args[2]) || as_constant(&args[2].expr)? != 0;
    is_exact.then(|| call(&SPLIT_PART, Type::Text, args))
}
