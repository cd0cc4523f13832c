//! SQL's scalar functions, a file to each family, and what the registry holds for each.

pub mod conditional;
pub mod date_part;
pub mod math;
pub mod rounding;
pub mod string;
pub mod timestamp;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{ScalarUDF, ScalarUDFImpl};

use super::decimal::digits;
use super::types::{Signature, Typed};
use crate::column::{Type, value_type};
use crate::ir::{Expr, Function};

pub struct ScalarFunction {
    /// Recognises DataFusion's function. Never by name, since a user's function may take any name.
    pub is: fn(&ScalarUDF) -> bool,
    pub signature: Signature,
    pub implementation: Implementation,
}

pub enum Implementation {
    /// One call of a device function. It takes and gives a decimal of any width in 128 bits, and a
    /// narrower result wraps.
    Call(Function),
    /// A binary device function, folded from the left over arguments of the result's type.
    Fold(&'static Function),
    /// Builds an expression from the arguments and the result's type, or gives `None` if the GPU
    /// has none for them.
    Compose(Composer),
}

pub type Composer = fn(&[Typed], &DataType) -> Option<Expr>;

pub fn is<T: ScalarUDFImpl>(udf: &ScalarUDF) -> bool {
    udf.inner().is::<T>()
}

/// Whether DataFusion may hold it as one value, and not an array. Some functions then take another path.
fn is_scalar(arg: &Typed) -> bool {
    !arg.expr.any(&mut |part| part.as_column().is_some())
}

/// A string literal that names a part of a date, in lower case.
fn keyword(arg: &Typed) -> Option<String> {
    Some(str::from_utf8(arg.expr.as_text()?).ok()?.to_lowercase())
}

impl ScalarFunction {
    /// The call as an expression. `None` if the GPU cannot evaluate it with these types.
    pub fn bind(&'static self, args: Vec<Typed>, return_type: &DataType) -> Option<Expr> {
        if !self.signature.accepts(&Vec::from_iter(args.iter().map(|arg| &arg.data_type))) {
            return None;
        }
        let ty = Type::of(return_type)?;
        let widened = |data_type: &DataType, ty| digits(data_type).map_or(ty, |_| Type::I128);
        let result = match &self.implementation {
            Implementation::Call(function) => {
                let args = args.into_iter().map(|Typed { expr, data_type }| {
                    let ty = widened(&data_type, expr.ty);
                    expr.converted(ty)
                });
                Expr::call(function, widened(return_type, ty), Vec::from_iter(args)).converted(ty)
            }
            Implementation::Fold(_) if args.iter().any(|arg| arg.expr.ty != ty) => return None,
            Implementation::Fold(function) => {
                let args = args.into_iter().map(|arg| arg.expr);
                args.reduce(|left, right| Expr::call(function, ty, [left, right]))?
            }
            Implementation::Compose(expand) => expand(&args, value_type(return_type))?,
        };
        (result.ty == ty).then_some(result)
    }

    /// How many calls lie between the outermost one and the first of `count` arguments.
    pub fn nested_calls(&self, count: usize) -> usize {
        match self.implementation {
            Implementation::Fold(_) => count.saturating_sub(2),
            _ => 0,
        }
    }
}
