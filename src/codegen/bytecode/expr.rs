//! Writes an expression as instructions that leave its value in the accumulator.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use super::library::LIBRARY;
use super::operands::{Arg, accepts, extended, is_operand, without_conversions};
use super::plain_lambda::PlainLambda;
use super::program::{Bound, Bytecode};
use crate::codegen::args::{self, IN_FRAME, Instruction, JoinArgs};
use crate::codegen::source::in_list;
use crate::column::Type;
use crate::column::args::{MaterializedColumn, Resident};
use crate::functions::intrinsics::{
    ADD_TO_HASH, AFTER_PART, BETWEEN_AFFIXES, END_HASH, END_HASH_WITH_NULLS, FIRST_MATCH, HASH,
    HASH_WITH_NULLS, LIKE_PARTS, ONLY_ROW,
};
use crate::ir::{Expr, Function, Literal, Op, RowVariable, Scalar};

/// An instruction has room for so many.
const OPERANDS: usize = 3;
const KEYS_AT_ONCE: usize = 32;

/// Numbers of computed values that no step has. A group's keys count down from the last.
const LIKE_TEXT: usize = usize::MAX;
pub const HASH_SO_FAR: usize = usize::MAX - 1;

#[derive(Default)]
pub struct Writer {
    pub program: Bytecode,
    pub code: Vec<Instruction>,
    /// The operands of the steps' results and of the row variables, by their numbers.
    pub computed: HashMap<usize, u32>,
    pub rows: HashMap<usize, u32>,
    /// The operand with the group's place, and the offset of each accumulator in its state.
    pub state: (u32, Vec<u32>),
    /// Set by any instruction that cannot test several rows at once.
    pub is_row_by_row: bool,
    /// Cells that no value needs any more.
    spare: Vec<u32>,
    is_in_lambda: bool,
}

impl Writer {
    pub fn expr(&mut self, expr: &Expr) {
        let Expr { ty, op, args, .. } = without_conversions(expr);
        let all = || Vec::from_iter(args.iter().map(Arg::Expr));
        match op {
            Op::Call(function)
                if **function == FIRST_MATCH && args[0].op == Op::Call(&ONLY_ROW) =>
            {
                self.only_match(&args[0].args[0], &args[1]);
            }
            Op::Call(function) if **function == HASH => self.hash(args, &END_HASH),
            Op::Call(function) if **function == HASH_WITH_NULLS => {
                self.hash(args, &END_HASH_WITH_NULLS);
            }
            Op::Call(function) if **function == LIKE_PARTS => self.like_parts(&args[0], &args[1..]),
            Op::Call(function) => self.call(function.name, *ty, &all()),
            Op::And => self.connective("both", false, args),
            Op::Or => self.connective("either", true, args),
            Op::Case => self.case(args),
            Op::InList(list) => {
                let (search, list) = in_list(list);
                let [len, first] =
                    [list.len() as u32, self.program.add_literals(list)].map(Arg::Word);
                self.call(search, *ty, &[Arg::Expr(&args[0]), first, len]);
            }
            Op::RowNumber => self.push(args::OP_ROW_NUMBER, 0, 0),
            Op::Row(RowVariable::SOURCE) => self.push(args::OP_SOURCE_ROW, 0, 0),
            Op::Uploaded(column) => {
                let row = RowVariable::SOURCE.row();
                self.call("decode", *ty, &[Arg::Word(*column as u32), Arg::Expr(&row)]);
            }
            Op::Cached(column) => {
                let reader = column.reader(if ty.is_float() { *ty } else { Type::I128 });
                let column =
                    self.program.add_bound::<Resident>(Bound::Resident(Arc::clone(column)));
                self.call(&reader, *ty, &[Arg::Word(column), Arg::Expr(&args[0])]);
            }
            Op::Code(entries) => {
                let entries =
                    self.program.add_bound::<Resident>(Bound::Resident(Arc::clone(entries)));
                self.call("code_of", *ty, &[vec![Arg::Word(entries)], all()].concat());
            }
            Op::Materialized { stage, column, .. } => {
                let column =
                    self.program.add_bound::<MaterializedColumn>(Bound::Stored(*stage, *column));
                self.call("load", *ty, &[Arg::Word(column), Arg::Expr(&args[0])]);
            }
            Op::VarianceShift(index) => {
                self.expr(&args[0]);
                self.push(args::OP_SETTLE_SHIFT, self.state.0, self.state.1[*index]);
            }
            _ => {
                let operand = self.operand(expr);
                self.push(args::OP_LOAD, operand, 0);
            }
        }
    }

    /// Of an expression that [`is_operand`].
    pub fn operand(&mut self, expr: &Expr) -> u32 {
        let Expr { ty, op, args, .. } = without_conversions(expr);
        let mut literal = |literal| self.program.add_literals(vec![literal]);
        match op {
            Op::Literal(value) => literal(extended(value, *ty)),
            Op::Null => literal(Literal::Known(Scalar::Null)),
            Op::One => literal(Literal::Known(Scalar::Bits(1))),
            Op::Computed(step) => self.computed[step],
            Op::Row(RowVariable(row)) => self.rows[row],
            Op::Scratch(id) => self.program.add_bound::<args::Literal>(Bound::Scratch(*id)),
            Op::Join(stage) => self.program.add_bound::<JoinArgs>(Bound::Join(*stage)),
            Op::Lambda(RowVariable(row)) => self.lambda(*row, &args[0]),
            other => unreachable!("{other:?} is no operand"),
        }
    }

    /// It has cells of its own, since it runs in the middle of a call.
    fn lambda(&mut self, variable: usize, body: &Expr) -> u32 {
        let row = *self.rows.entry(variable).or_insert_with(|| self.program.new_cell());
        let mut head = args::Lambda { row, ..args::Lambda::default() };
        if let Some(PlainLambda { base, offsets }) = PlainLambda::of(RowVariable(variable), body) {
            (head.base_low, head.base_high) = (base as u64, (base >> 64) as u64);
            if let Some((column, width)) = offsets {
                head.column =
                    self.program.add_bound::<Resident>(Bound::Resident(Arc::clone(column)));
                head.width = width as u32;
            }
            return self.program.add_constants(&[head]);
        }
        if mem::replace(&mut self.is_in_lambda, true) {
            self.program.give_up(format_args!("a lambda holds another"));
        }
        let outer = (mem::take(&mut self.code), mem::take(&mut self.spare));
        self.expr(body);
        let position =
            self.program.add_constants(&[args::Lambda { length: self.code.len() as u32, ..head }]);
        self.program.add_code(&self.code);
        ((self.code, self.spare), self.is_in_lambda) = (outer, false);
        position
    }

    /// With one candidate there is no loop, and no need to call a lambda, which is slow.
    fn only_match(&mut self, candidate: &Expr, accepts: &Expr) {
        let Op::Lambda(variable) = accepts.op else {
            unreachable!("a match is accepted by a lambda")
        };
        let cell = *self.rows.entry(variable.0).or_insert_with(|| self.program.new_cell());
        self.expr(candidate);
        self.push(args::OP_STORE, cell, 0);
        let row = Expr::known(Type::U32, Op::Row(variable), None, true);
        self.expr(&row.clone().only_if(accepts.args[0].clone()).only_if(row.is_not_null()));
    }

    fn hash(&mut self, keys: &[Expr], end: &'static Function) {
        // A few at a time, since nested calls are written by recursion.
        let add = |hash, key: &Expr| Expr::call(&ADD_TO_HASH, Type::U64, [hash, key.clone()]);
        let (mut hash, mut chunks) = (Expr::u64(0), keys.chunks(KEYS_AT_ONCE));
        let last = chunks.next_back().unwrap_or_default();
        for keys in chunks {
            self.expr(&keys.iter().fold(hash.clone(), add));
            let cell = self.store();
            self.computed.insert(HASH_SO_FAR, cell);
            hash = Expr::known(Type::U64, Op::Computed(HASH_SO_FAR), None, true);
        }
        self.expr(&Expr::call(end, Type::U32, [last.iter().fold(hash, add)]));
    }

    /// `parts` are literals: the prefix, the suffix, and those between them.
    fn like_parts(&mut self, text: &Expr, parts: &[Expr]) {
        self.expr(text);
        let cell = self.store();
        self.computed.insert(LIKE_TEXT, cell);
        let text = Expr::reference(Type::Text, Op::Computed(LIKE_TEXT), text.properties);
        let affixed = [text.clone(), parts[0].clone(), parts[1].clone()];
        let after = |rest, part: &Expr| Expr::call(&AFTER_PART, Type::Text, [rest, part.clone()]);
        let rest = parts[2..].iter().fold(Expr::call(&BETWEEN_AFFIXES, Type::Text, affixed), after);
        self.expr(&rest.is_not_null().only_if(text.is_not_null()));
        self.spare.push(cell);
    }

    pub fn call(&mut self, name: &str, ty: Type, args: &[Arg]) {
        let calls = LIBRARY.calls_of(name).filter(|call| {
            let (result, params) = (call.overload.result, &call.overload.params);
            result.ty().is_none_or(|result| result == ty)
                && params.len() == args.len()
                && params.iter().zip(args).all(|(&param, &arg)| accepts(param, arg))
        });
        let loads = |own: usize| matches!(args[own], Arg::Expr(expr) if is_operand(expr));
        let call = calls.min_by_key(|call| call.overload.own.is_some_and(loads));
        let Some(call) = call else {
            return self
                .program
                .give_up(format_args!("{name}'s signature lacks a call that gives {ty:?}"));
        };

        let (mut operands, mut cells) = (Vec::new(), Vec::new());
        for (at, (param, &arg)) in call.overload.params.iter().zip(args).enumerate() {
            match arg {
                _ if call.overload.own == Some(at) || param.is_source_row() => {}
                Arg::Expr(expr) if is_operand(expr) => operands.push(self.operand(expr)),
                Arg::Expr(expr) => {
                    self.expr(expr);
                    cells.push(self.store());
                    operands.extend(cells.last());
                }
                Arg::Word(word) => operands.push(word),
                Arg::Accumulator => unreachable!("it is the call's own"),
            }
        }
        match call.overload.own.map(|own| args[own]) {
            Some(Arg::Expr(expr)) => self.expr(expr),
            Some(Arg::Word(operand)) => self.push(args::OP_LOAD, operand, 0),
            Some(Arg::Accumulator) | None => {}
        }
        self.is_row_by_row |= !call.selects || operands.iter().any(|it| it & IN_FRAME != 0);
        operands.resize(operands.len().max(1).next_multiple_of(OPERANDS), 0);
        for (at, &[a, b, c]) in operands.as_chunks().0.iter().enumerate() {
            let operation = if at == 0 { call.number } else { args::OP_NOTHING };
            self.code.push(Instruction { operation, a, b, c });
        }
        self.spare.extend(cells);
    }

    fn connective(&mut self, name: &str, decisive: bool, args: &[Expr]) {
        self.expr(&args[0]);
        let skip = self.code.len();
        self.push(args::OP_SKIP_IF, 0, decisive.into());
        let left = self.store();
        self.expr(&args[1]);
        self.call(name, Type::Bool, &[Arg::Accumulator, Arg::Word(left)]);
        self.spare.push(left);
        self.reach_here(skip);
    }

    fn case(&mut self, args: &[Expr]) {
        let ((branches, default), mut exits) = (args.as_chunks(), Vec::new());
        for [condition, result] in branches {
            self.expr(condition);
            let skip = self.code.len();
            self.push(args::OP_SKIP_UNLESS_TRUE, 0, 0);
            self.expr(result);
            exits.push(self.code.len());
            self.push(args::OP_SKIP, 0, 0);
            self.reach_here(skip);
        }
        self.expr(&default[0]);
        exits.into_iter().for_each(|skip| self.reach_here(skip));
    }

    /// Has the skip at `place` span all the instructions after it.
    fn reach_here(&mut self, place: usize) {
        self.code[place].a = (self.code.len() - place - 1) as u32;
    }

    /// Returns the cell that then holds the accumulator.
    fn store(&mut self) -> u32 {
        let cell = self.spare.pop().unwrap_or_else(|| self.program.new_cell());
        self.push(args::OP_STORE, cell, 0);
        cell
    }

    pub fn push(&mut self, operation: u32, a: u32, b: u32) {
        self.is_row_by_row = true;
        self.code.push(Instruction { operation, a, b, c: 0 });
    }
}
