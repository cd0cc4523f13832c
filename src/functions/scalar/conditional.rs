//! Functions that choose among their arguments. All tell a float's two zeros apart.

use arrow::datatypes::DataType;
use datafusion::functions::core::greatest::GreatestFunc;
use datafusion::functions::core::least::LeastFunc;
use datafusion::functions::core::nullif::NullIfFunc;

use super::Implementation::Compose;
use super::{ScalarFunction, is};
use crate::column::{Type, is_row_encoded};
use crate::functions::arithmetic::as_bits;
use crate::functions::types::Signature::{Exact, Variadic};
use crate::functions::types::{Typed, check_same_type};
use crate::ir::{Expr, Function, device_functions};

pub const FUNCTIONS: &[ScalarFunction] = &[
    ScalarFunction {
        is: is::<GreatestFunc>,
        signature: Variadic(is_comparable),
        implementation: Compose(|args, result| extreme(&GREATER_OF, args, result)),
    },
    ScalarFunction {
        is: is::<LeastFunc>,
        signature: Variadic(is_comparable),
        implementation: Compose(|args, result| extreme(&LESSER_OF, args, result)),
    },
    ScalarFunction {
        is: is::<NullIfFunc>,
        signature: Exact(&[is_comparable, is_comparable]),
        implementation: Compose(null_if),
    },
];

device_functions! {
    GREATER_OF = Function {
        range: |arg| Some(arg(0)?.union(arg(1)?)),
        is_safe: |_, _| true,
        ..Function::nullable("greater_of", "i64|i128|f64|Text(i64|i128|f64|Text, i64|i128|f64|Text)")
    };
    LESSER_OF = Function { name: "lesser_of", ..GREATER_OF };
}

fn is_comparable(data_type: &DataType) -> bool {
    !is_row_encoded(data_type)
}

fn extreme(of_two: &'static Function, args: &[Typed], result: &DataType) -> Option<Expr> {
    args.iter().try_for_each(|arg| check_same_type(&arg.data_type, result)).ok()?;
    let ty = Type::of(result)?;
    let wide = match ty {
        Type::Text => ty,
        Type::F32 | Type::F64 => Type::F64,
        Type::U64 | Type::I128 => Type::I128,
        _ => Type::I64,
    };
    Some(tournament(of_two, wide, args).converted(ty))
}

/// A balanced tree, since there may be any number of arguments.
fn tournament(of_two: &'static Function, ty: Type, args: &[Typed]) -> Expr {
    if let [only] = args {
        return only.expr.clone().converted(ty);
    }
    let (first, rest) = args.split_at(args.len() / 2);
    Expr::call(of_two, ty, [first, rest].map(|half| tournament(of_two, ty, half)))
}

fn null_if(args: &[Typed], _: &DataType) -> Option<Expr> {
    check_same_type(&args[0].data_type, &args[1].data_type).ok()?;
    let (value, other) = (args[0].expr.clone(), args[1].expr.clone());
    Some(Expr::null(value.ty).if_else(as_bits(value.clone()).equals(as_bits(other)), value))
}
