//! Recognizes a join's probe that has one candidate. It needs no loop, and no call of a lambda, which
//! is slow.

use super::operands::constant;
use crate::column::Type;
use crate::functions::intrinsics::{FIRST_MATCH, ONLY_ROW};
use crate::ir::{Expr, Op, RowVariable};

pub struct OnlyMatch<'a> {
    pub candidate: &'a Expr,
    /// Unless any candidate will do: a name for it, and an expression that gives it or NULL.
    pub test: Option<(RowVariable, Expr)>,
}

impl<'a> OnlyMatch<'a> {
    pub fn of(expr: &'a Expr) -> Option<Self> {
        let [rows, Expr { op: Op::Lambda(variable), args: accepts, .. }] = &expr.args[..] else {
            return None;
        };
        (expr.op == Op::Call(&FIRST_MATCH) && rows.op == Op::Call(&ONLY_ROW)).then(|| {
            let row = Expr::known(Type::U32, Op::Row(*variable), None, true);
            let accepted = || row.clone().only_if(accepts[0].clone()).only_if(row.is_not_null());
            let test = (constant(&accepts[0]) != Some(1)).then(|| (*variable, accepted()));
            Self { candidate: &rows.args[0], test }
        })
    }
}
