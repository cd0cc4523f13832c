//! Translates DataFusion's physical expressions.

use arrow::datatypes::{DataType, Schema};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr,
    NegativeExpr, NotExpr,
};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_plan::PhysicalExpr;

use super::{arithmetic, cast, function, like, literal};
use crate::column::{Type, is_opaque, unpacked};
use crate::functions::{Supported, device_type, refuse};
use crate::ir::{Expr, Function, Op};

/// Expressions are translated, generated and compiled by recursion.
const MAX_DEPTH: usize = 100;
/// Of all the expressions of one operator.
pub const MAX_TERMS: usize = 1000;
/// A 128-bit division is a lot of code.
const WIDE_DIVISION_TERMS: usize = 10;

/// An expression with the SQL type that its device type stands for.
pub struct Typed {
    pub expr: Expr,
    pub data_type: DataType,
}

pub struct Translator<'a> {
    schema: &'a Schema,
    depth: usize,
    /// How many the operator's expressions have so far. A column that is only passed on is none.
    pub terms: usize,
}

impl<'a> Translator<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self { schema, depth: 0, terms: 0 }
    }

    pub fn translate_all(&mut self, exprs: &[PhysicalExprRef]) -> Supported<Vec<Expr>> {
        exprs.iter().map(|expr| self.translate(expr)).collect()
    }

    pub fn translate(&mut self, expr: &PhysicalExprRef) -> Supported<Expr> {
        if self.depth >= MAX_DEPTH {
            refuse!("an expression is over {MAX_DEPTH} deep");
        }
        self.count_terms(usize::from(self.depth > 0 || !expr.is::<Column>()))?;
        self.depth += 1;
        let translated = self.dispatch(expr);
        self.depth -= 1;
        translated
    }

    fn count_terms(&mut self, more: usize) -> Supported<()> {
        self.terms += more;
        if self.terms > MAX_TERMS {
            refuse!("its expressions have over {MAX_TERMS} terms");
        }
        Ok(())
    }

    /// For an operand that the kernel has twice. Nested, such operands double with each level.
    pub fn typed_twice(&mut self, expr: &PhysicalExprRef) -> Supported<Typed> {
        let before = self.terms;
        let typed = self.typed(expr)?;
        self.count_terms(self.terms - before)?;
        Ok(typed)
    }

    /// For the operands of one call that the kernel has as a call for each pair, one in another.
    pub fn chain(&mut self, operands: &[PhysicalExprRef]) -> Supported<Vec<Typed>> {
        let inner_calls = operands.len().saturating_sub(2);
        self.count_terms(inner_calls)?;
        self.depth += inner_calls;
        let typed = operands.iter().map(|operand| self.typed(operand)).collect();
        self.depth -= inner_calls;
        typed
    }

    /// For an operand whose value is looked at, and not just passed on.
    pub fn typed(&mut self, expr: &PhysicalExprRef) -> Supported<Typed> {
        let declared = expr.data_type(self.schema)?;
        if keeps_zeros_apart(&declared) {
            refuse!("the GPU can only carry and group {declared}");
        }
        let data_type = unpacked(&declared).clone();
        if is_opaque(&data_type) || matches!(data_type, DataType::Null | DataType::Float16) {
            refuse!("the GPU can only carry and group {data_type}");
        }
        Ok(Typed { expr: self.translate(expr)?, data_type })
    }

    pub fn text(&mut self, expr: &PhysicalExprRef) -> Supported<Expr> {
        match self.typed(expr)? {
            text if text.data_type.is_string() => Ok(text.expr),
            _ => refuse!("{expr} is not a string"),
        }
    }

    fn is_null(&mut self, expr: &PhysicalExprRef) -> Supported<Expr> {
        if matches!(expr.data_type(self.schema)?, DataType::Union(..)) {
            refuse!("the GPU cannot see the NULLs of a union's members");
        }
        Ok(self.translate(expr)?.tested_for_null())
    }

    fn dispatch(&mut self, expr: &PhysicalExprRef) -> Supported<Expr> {
        let ty = || device_type(&expr.data_type(self.schema)?);
        if let Some(column) = expr.downcast_ref::<Column>() {
            Ok(Expr::column(ty()?, column.index()))
        } else if let Some(literal) = literal::translate(expr) {
            Ok(Expr::leaf(ty()?, Op::Literal(literal)))
        } else if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
            self.binary(binary)
        } else if let Some(not) = expr.downcast_ref::<NotExpr>() {
            Ok(self.truth(not.arg())?.inverted())
        } else if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
            self.is_null(test.arg())
        } else if let Some(test) = expr.downcast_ref::<IsNotNullExpr>() {
            Ok(self.is_null(test.arg())?.inverted())
        } else if let Some(negative) = expr.downcast_ref::<NegativeExpr>() {
            arithmetic::negate(negative, self.typed(negative.arg())?)
        } else if let Some(case) = expr.downcast_ref::<CaseExpr>() {
            self.case(case)
        } else if let Some(in_list) = expr.downcast_ref::<InListExpr>() {
            self.in_list(in_list)
        } else if let Some(like) = expr.downcast_ref::<LikeExpr>().filter(|l| !l.case_insensitive())
        {
            let (text, pattern) = (self.text(like.expr())?, self.text(like.pattern())?);
            Ok(invert_if(like.negated(), like::translate(text, pattern)))
        } else if let Some(cast) =
            expr.downcast_ref::<CastExpr>().filter(|c| !c.cast_options().safe)
        {
            cast::translate(self.typed(cast.expr())?, cast.cast_type())
        } else if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
            function::translate(call, self)
        } else {
            refuse!("{expr} has no GPU implementation")
        }
    }

    fn truth(&mut self, expr: &PhysicalExprRef) -> Supported<Expr> {
        match self.typed(expr)? {
            truth if truth.data_type == DataType::Boolean => Ok(truth.expr),
            _ => refuse!("{expr} is not a boolean"),
        }
    }

    fn binary(&mut self, binary: &BinaryExpr) -> Supported<Expr> {
        use Operator::*;
        if let Some(op) = [(And, Op::And), (Or, Op::Or)].into_iter().find(|op| op.0 == *binary.op())
        {
            let operands = [self.truth(binary.left())?, self.truth(binary.right())?];
            return Ok(Expr::new(Type::Bool, op.1, operands));
        }
        let (left, right) = (self.typed(binary.left())?, self.typed(binary.right())?);
        if matches!(binary.op(), Divide | Modulo) && arithmetic::digits(&left.data_type).is_some() {
            self.count_terms(WIDE_DIVISION_TERMS - 1)?;
        }
        let (function, swapped, inverted) = match binary.op() {
            Eq => (Function::EQUAL, false, false),
            NotEq => (Function::EQUAL, false, true),
            Lt => (Function::LESS, false, false),
            GtEq => (Function::LESS, false, true),
            Gt => (Function::LESS, true, false),
            LtEq => (Function::LESS, true, true),
            IsNotDistinctFrom => (Function::NOT_DISTINCT, false, false),
            IsDistinctFrom => (Function::NOT_DISTINCT, false, true),
            _ => return arithmetic::translate(binary, left, right),
        };
        check_same_type(&left.data_type, &right.data_type)?;
        let operands = if swapped { [right.expr, left.expr] } else { [left.expr, right.expr] };
        Ok(invert_if(inverted, function.call(Type::Bool, operands)))
    }

    fn case(&mut self, case: &CaseExpr) -> Supported<Expr> {
        let data_type = case.data_type(self.schema)?;
        let ty = device_type(&data_type)?;
        let mut args = Vec::new();
        for (when, then) in case.when_then_expr() {
            let condition = match case.expr() {
                Some(subject) => self.case_matches(subject, when)?,
                None => self.truth(when)?,
            };
            args.extend([condition, self.case_result(then, &data_type)?]);
        }
        let default = case.else_expr().map(|default| self.case_result(default, &data_type));
        args.push(default.transpose()?.unwrap_or_else(|| Expr::null(ty)));
        Ok(Expr::new(ty, Op::Case, args))
    }

    fn case_matches(
        &mut self,
        subject: &PhysicalExprRef,
        when: &PhysicalExprRef,
    ) -> Supported<Expr> {
        let (subject, when) = (self.typed_twice(subject)?, self.typed(when)?);
        check_same_type(&subject.data_type, &when.data_type)?;
        if subject.data_type.is_floating() {
            refuse!("whether CASE matches -0.0 with 0.0 depends on the path DataFusion takes");
        }
        // DataFusion never evaluates `when` for a NULL subject.
        let is_known = subject.expr.clone().tested_for_value();
        Ok(is_known.and(Function::EQUAL.call(Type::Bool, [subject.expr, when.expr])))
    }

    fn case_result(&mut self, result: &PhysicalExprRef, data_type: &DataType) -> Supported<Expr> {
        if literal::is_null(result) {
            return Ok(Expr::null(device_type(data_type)?));
        }
        check_same_type(unpacked(&result.data_type(self.schema)?), unpacked(data_type))?;
        self.translate(result)
    }

    fn in_list(&mut self, in_list: &InListExpr) -> Supported<Expr> {
        let value = self.typed(in_list.expr())?;
        let mut items = Vec::new();
        for item in in_list.list() {
            check_same_type(&value.data_type, unpacked(&item.data_type(self.schema)?))?;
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

fn invert_if(invert: bool, truth: Expr) -> Expr {
    if invert { truth.inverted() } else { truth }
}

/// Equal bits mean equal values only within one type. All strings are one type on the device.
pub fn check_same_type(a: &DataType, b: &DataType) -> Supported<()> {
    if !(a.equals_datatype(b)
        || a.is_string() && b.is_string()
        || a.is_binary() && b.is_binary() && !is_opaque(a) && !is_opaque(b))
    {
        refuse!("an expression mixes {a} and {b}");
    }
    Ok(())
}

/// DataFusion folds -0.0 into 0.0 only outside a dictionary.
pub fn keeps_zeros_apart(data_type: &DataType) -> bool {
    unpacked(data_type).is_floating() && !data_type.is_floating()
}
