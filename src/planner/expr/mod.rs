//! DataFusion's physical expressions, translated into the IR.

mod arithmetic;
mod cast;
mod literal;
mod lookup;
mod pattern;
mod time;

use arrow::datatypes::{DataType, Schema};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr,
    NegativeExpr, NotExpr,
};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_plan::PhysicalExpr;

use crate::column::{Type, is_row_encoded, value_type};
pub use crate::functions::arithmetic::as_bits;
use crate::functions::intrinsics::NOT_DISTINCT;
use crate::functions::text::build::CONCATENATE;
use crate::functions::text::regex;
use crate::functions::time::Span;
use crate::functions::{
    Refusal, Supported, Typed, check_same_type, device_type, find_scalar, refuse,
};
use crate::ir::{EQUAL, Expr, LESS, Op};
use crate::operators::PlanRef;
use crate::strict::Opaque;

/// Expressions are translated, generated and compiled by recursion.
const MAX_DEPTH: usize = 100;
/// The most terms in all the expressions of one operator. Some are written out more than once, and
/// nested ones double at each level.
const MAX_TERMS: usize = 100_000;

pub struct Translator<'a> {
    schema: &'a Schema,
    /// Where each column comes from, which tells those that have a dictionary.
    origins: Vec<(&'a PlanRef, usize)>,
    depth: usize,
    /// The size of the operator's expressions so far. A column that is only passed on counts for 0.
    pub terms: usize,
}

impl<'a> Translator<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self { schema, origins: Vec::new(), depth: 0, terms: 0 }
    }

    pub fn over(self, input: &'a PlanRef) -> Self {
        let origins = (0..self.schema.fields().len()).map(|column| (input, column)).collect();
        self.with_origins(origins)
    }

    pub fn with_origins(self, origins: Vec<(&'a PlanRef, usize)>) -> Self {
        Self { origins, ..self }
    }

    #[recursive::recursive]
    pub fn translate(&mut self, expr: &PhysicalExprRef) -> Supported<Expr> {
        if self.depth >= MAX_DEPTH {
            refuse!("an expression is over {MAX_DEPTH} deep");
        }
        if self.depth == 0 && expr.is::<Column>() {
            return self.dispatch(expr);
        }
        let before = self.terms;
        self.count_terms(1)?;
        self.depth += 1;
        let translated = self.dispatch(expr);
        self.depth -= 1;
        // It may expand to several calls, and repeat its operands. Nested, these double at each level.
        let size = translated.as_ref().map_or(0, Expr::size);
        self.count_terms(size.saturating_sub(self.terms - before))?;
        // A dictionary's strings need not be made or parsed again for each row.
        let parses = expr.downcast_ref::<CastExpr>().is_some_and(|cast| {
            cast.cast_type().is_numeric()
                && cast.expr().data_type(self.schema).is_ok_and(|from| from.is_string())
        });
        let tries_lookup = match &translated {
            Ok(it) => parses || matches!(it.op, Op::Call(function) if function.makes_text),
            Err(_) => true,
        };
        tries_lookup
            .then(|| lookup::translate(expr, &self.origins))
            .flatten()
            .map_or(translated, Ok)
    }

    fn count_terms(&mut self, more: usize) -> Supported<()> {
        self.terms += more;
        if self.terms > MAX_TERMS {
            refuse!("its expressions have over {MAX_TERMS} terms");
        }
        Ok(())
    }

    /// Translates an operand whose value is looked at, and not just passed on.
    pub fn typed(&mut self, expr: &PhysicalExprRef) -> Supported<Typed> {
        let declared = expr.data_type(self.schema)?;
        if keeps_zeros_apart(&declared) {
            refuse!("the GPU can only carry and group {declared}");
        }
        let data_type = value_type(&declared).clone();
        if is_row_encoded(&data_type) || matches!(data_type, DataType::Null | DataType::Float16) {
            refuse!("the GPU can only carry and group {data_type}");
        }
        Ok(Typed { expr: self.translate(expr)?, data_type })
    }

    /// The same for a function or an arithmetic operator, which may also take a literal interval.
    fn operand(&mut self, expr: &PhysicalExprRef) -> Supported<Typed> {
        literal::value(expr).and_then(Span::operand).map_or_else(|| self.typed(expr), Ok)
    }

    fn text(&mut self, expr: &PhysicalExprRef) -> Supported<Expr> {
        match self.typed(expr)? {
            text if text.data_type.is_string() => Ok(text.expr),
            _ => refuse!("{expr} is not a string"),
        }
    }

    fn is_null(&mut self, expr: &PhysicalExprRef) -> Supported<Expr> {
        if matches!(expr.data_type(self.schema)?, DataType::Union(..)) {
            refuse!("the GPU cannot see the NULLs of a union's members");
        }
        Ok(self.translate(expr)?.is_null())
    }

    fn dispatch(&mut self, expr: &PhysicalExprRef) -> Supported<Expr> {
        let expr = &Opaque::reveal(expr);
        let ty = || device_type(&expr.data_type(self.schema)?);
        if let Some(column) = expr.downcast_ref::<Column>() {
            Ok(Expr::column(ty()?, column.index()))
        } else if let Some(literal) = literal::translate(expr) {
            Ok(Expr::leaf(ty()?, Op::Literal(literal)))
        } else if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
            self.binary(binary)
        } else if let Some(not) = expr.downcast_ref::<NotExpr>() {
            Ok(self.predicate(not.arg())?.not())
        } else if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
            self.is_null(test.arg())
        } else if let Some(test) = expr.downcast_ref::<IsNotNullExpr>() {
            Ok(self.is_null(test.arg())?.not())
        } else if let Some(negative) = expr.downcast_ref::<NegativeExpr>() {
            arithmetic::negate(negative, self.typed(negative.arg())?)
        } else if let Some(case) = expr.downcast_ref::<CaseExpr>() {
            self.case(case)
        } else if let Some(in_list) = expr.downcast_ref::<InListExpr>() {
            self.in_list(in_list)
        } else if let Some(like) = expr.downcast_ref::<LikeExpr>() {
            let (text, pattern) = (self.text(like.expr())?, self.text(like.pattern())?);
            let test = if like.case_insensitive() {
                pattern::regex(text, &pattern, regex::of_ilike)?
            } else {
                pattern::like(text, pattern)
            };
            Ok(invert_if(like.negated(), test))
        } else if let Some(cast) =
            expr.downcast_ref::<CastExpr>().filter(|c| !c.cast_options().safe)
        {
            cast::translate(self.typed(cast.expr())?, cast.cast_type())
        } else if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
            self.call(call)
        } else {
            refuse!("{expr} has no GPU implementation")
        }
    }

    fn predicate(&mut self, expr: &PhysicalExprRef) -> Supported<Expr> {
        match self.typed(expr)? {
            typed if typed.data_type == DataType::Boolean => Ok(typed.expr),
            _ => refuse!("{expr} is not a boolean"),
        }
    }

    fn call(&mut self, call: &ScalarFunctionExpr) -> Supported<Expr> {
        let unsupported = || Refusal(format!("{call} has no GPU implementation"));
        let function = find_scalar(call.fun()).ok_or_else(unsupported)?;
        let nested_calls = function.nested_calls(call.args().len());
        self.depth += nested_calls;
        let args: Supported<Vec<_>> = call.args().iter().map(|arg| self.operand(arg)).collect();
        self.depth -= nested_calls;
        function.bind(args?, call.return_type()).ok_or_else(unsupported)
    }

    fn binary(&mut self, binary: &BinaryExpr) -> Supported<Expr> {
        use Operator::*;
        if matches!(binary.op(), And | Or) {
            let op = if *binary.op() == And { Op::And } else { Op::Or };
            let operands = [self.predicate(binary.left())?, self.predicate(binary.right())?];
            return Ok(Expr::new(Type::Bool, op, operands));
        }
        let (function, swapped, negated) = match binary.op() {
            Eq => (&EQUAL, false, false),
            NotEq => (&EQUAL, false, true),
            Lt => (&LESS, false, false),
            GtEq => (&LESS, false, true),
            Gt => (&LESS, true, false),
            LtEq => (&LESS, true, true),
            IsNotDistinctFrom => (&NOT_DISTINCT, false, false),
            IsDistinctFrom => (&NOT_DISTINCT, false, true),
            StringConcat => {
                return Ok(Expr::call(
                    &CONCATENATE,
                    Type::Text,
                    [self.text(binary.left())?, self.text(binary.right())?],
                ));
            }
            op @ (RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch) => {
                let flags = if matches!(op, RegexIMatch | RegexNotIMatch) { "(?i)" } else { "" };
                let (text, pattern) = (self.text(binary.left())?, self.text(binary.right())?);
                let test = pattern::regex(text, &pattern, |pattern| format!("{flags}{pattern}"))?;
                return Ok(invert_if(matches!(op, RegexNotMatch | RegexNotIMatch), test));
            }
            _ => {
                let (left, right) = (self.operand(binary.left())?, self.operand(binary.right())?);
                return arithmetic::translate(binary, left, right);
            }
        };
        let (left, right) = (self.typed(binary.left())?, self.typed(binary.right())?);
        check_same_type(&left.data_type, &right.data_type)?;
        let operands = if swapped { [right.expr, left.expr] } else { [left.expr, right.expr] };
        Ok(invert_if(negated, Expr::call(function, Type::Bool, operands)))
    }

    fn case(&mut self, case: &CaseExpr) -> Supported<Expr> {
        let data_type = case.data_type(self.schema)?;
        let ty = device_type(&data_type)?;
        let mut args = Vec::new();
        for (when, then) in case.when_then_expr() {
            let condition = match case.expr() {
                Some(subject) => self.case_matches(subject, when)?,
                None => self.predicate(when)?,
            };
            args.extend([condition, self.case_result(then, &data_type)?]);
        }
        let default = case.else_expr().map(|default| self.case_result(default, &data_type));
        args.push(default.transpose()?.unwrap_or_else(|| Expr::null(ty)));
        Ok(Expr::new(ty, Op::Case, args))
    }

    fn case_matches(&mut self, of: &PhysicalExprRef, when: &PhysicalExprRef) -> Supported<Expr> {
        let (subject, when) = (self.typed(of)?, self.typed(when)?);
        check_same_type(&subject.data_type, &when.data_type)?;
        // DataFusion tells a float's two zeros apart here, and never evaluates `when` for a NULL subject.
        Ok(subject.expr.is_not_null().and(as_bits(subject.expr).equals(as_bits(when.expr))))
    }

    fn case_result(&mut self, result: &PhysicalExprRef, data_type: &DataType) -> Supported<Expr> {
        if literal::is_null(result) {
            return Ok(Expr::null(device_type(data_type)?));
        }
        check_same_type(value_type(&result.data_type(self.schema)?), value_type(data_type))?;
        self.translate(result)
    }

    fn in_list(&mut self, in_list: &InListExpr) -> Supported<Expr> {
        let value = self.typed(in_list.expr())?;
        let mut items = Vec::new();
        for item in in_list.list() {
            check_same_type(&value.data_type, value_type(&item.data_type(self.schema)?))?;
            match literal::known(item) {
                Some(literal) => items.push(literal),
                None => refuse!("{item}, in an IN list, is not a literal"),
            }
        }
        if items.is_empty() {
            refuse!("an IN list is empty");
        }
        Ok(invert_if(in_list.negated(), Expr::new(Type::Bool, Op::InList(items), [value.expr])))
    }
}

fn invert_if(invert: bool, predicate: Expr) -> Expr {
    if invert { predicate.not() } else { predicate }
}

/// DataFusion folds -0.0 into 0.0 only outside a dictionary.
pub fn keeps_zeros_apart(data_type: &DataType) -> bool {
    value_type(data_type).is_floating() && !data_type.is_floating()
}

/// The device compares keys by their bits, except that a float's two zeros are equal. Where
/// DataFusion tells the zeros apart, the key becomes an integer.
pub fn for_grouping(value: Expr, data_type: &DataType) -> Expr {
    if keeps_zeros_apart(data_type) { as_bits(value) } else { value }
}
