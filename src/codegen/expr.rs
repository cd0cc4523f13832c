//! Writes an expression as calls into `kernels/dfcuda/sql`, and notes what it will need passed.

use std::sync::Arc;

use super::bindings::Bindings;
use crate::column::Type;
use crate::ir::{Expr, Literal, Op, Variable, intern};

/// Whether it has no loop over a string's bytes, cannot fail, and is short.
pub fn is_cheap(expr: &Expr) -> bool {
    const MOST_PARTS: usize = 200;
    let mut parts = 0;
    !expr.properties.can_fail
        && !expr.any(&mut |part| {
            parts += 1;
            parts > MOST_PARTS || part.ty == Type::Text || matches!(part.op, Op::Lambda(_))
        })
}

impl Bindings {
    pub fn exprs(&mut self, exprs: &[Expr]) -> Vec<String> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    /// Tells the compiler where fewer bits will do, and it narrows the arithmetic around them.
    pub fn expr(&mut self, expr: &Expr) -> String {
        let text = self.whole(expr);
        let fits = |ty| expr.properties.range.is_some_and(|range| range.fits(ty));
        match (expr.ty, &expr.op) {
            (_, Op::Lambda(_) | Op::Null) => text,
            (Type::I64 | Type::I128, Op::Fetch(_)) if fits(Type::I32) => {
                format!("fits<i32>({text})")
            }
            (Type::I128, _) if fits(Type::I64) => format!("fits<i64>({text})"),
            _ => text,
        }
    }

    fn whole(&mut self, expr: &Expr) -> String {
        let (ty, args, nullable) = (expr.ty.cuda_name(), &expr.args, expr.properties.nullable);
        let checked = |text| if nullable { text } else { format!("certain({text})") };
        match &expr.op {
            Op::Column(_) => unreachable!("columns are bound when a pipeline is built"),
            Op::Literal(literal) => {
                let index = self.literals(std::slice::from_ref(literal));
                checked(format!("literal<{ty}>(args.bound.literals[{index}])"))
            }
            Op::Null => format!("null<{ty}>()"),
            Op::One => format!("some<{ty}>(1)"),
            Op::Call(function) => {
                self.can_fail |= expr.properties.can_fail;
                let status = if function.is_fallible { "args.status, " } else { "" };
                format!("{}<{ty}>({status}{})", function.name, self.exprs(args).join(", "))
            }
            Op::And => self.connective("both", args),
            Op::Or => self.connective("either", args),
            Op::Case => {
                let branch = |branch: &[String]| match branch {
                    [condition, result] => format!("is_true({condition}) ? {result} : "),
                    default => default.concat(),
                };
                format!("({})", self.exprs(args).chunks(2).map(branch).collect::<String>())
            }
            Op::InList(list) => {
                let value = self.expr(&args[0]);
                self.in_list(&value, list)
            }
            Op::Within(_) => self.expr(&args[0]),
            Op::RowNumber => "some(args.rows_before + at.row)".into(),
            Op::Row(Variable(row)) if nullable => format!("unless_missing(row{row})"),
            Op::Row(Variable(row)) => format!("some(row{row})"),
            Op::Lambda(Variable(row)) => {
                format!("[&](u32 row{row}) {{ return {}; }}", self.expr(&args[0]))
            }
            Op::Uploaded(column) => format!("decode<{ty}>(args.chunk, {column}, at.row)"),
            Op::Fetch(column) => {
                let index = intern(&mut self.resident, Arc::clone(column));
                format!(
                    "{}(args.bound.resident[{index}], {})",
                    column.reader().0,
                    self.expr(&args[0])
                )
            }
            Op::Stored { stage, column, nullable } => {
                let index = intern(&mut self.stored, (*stage, *column));
                format!(
                    "load<{ty}, {nullable}>(args.bound.stored[{index}], {})",
                    self.expr(&args[0])
                )
            }
            Op::Computed(step) => checked(format!("value{step}")),
            Op::Pivot(index) => format!("Pivot::settle(pivot{index}, {})", self.expr(&args[0])),
            Op::Scratch(id) => format!("args.bound.scratch[{}]", intern(&mut self.scratch, *id)),
            Op::Join(stage) => format!("args.bound.joins[{}]", intern(&mut self.joins, *stage)),
        }
    }

    /// A right side that reads no more than the source's row is cheaper than a branch around it.
    fn connective(&mut self, name: &str, args: &[Expr]) -> String {
        let (left, right) = (self.expr(&args[0]), self.expr(&args[1]));
        match is_cheap(&args[1]) && args.iter().all(Expr::is_of_source_row) {
            true => format!("{name}({left}, {right})"),
            false => format!("{name}({left}, [&] {{ return {right}; }})"),
        }
    }

    /// Returns the index of the first.
    pub fn literals(&mut self, literals: &[Literal]) -> usize {
        self.literals.extend_from_slice(literals);
        self.literals.len() - literals.len()
    }
}
